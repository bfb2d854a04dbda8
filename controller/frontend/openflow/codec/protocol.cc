#include "controller/frontend/openflow/codec/protocol.h"

#include "controller/frontend/openflow/codec/errors.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

constexpr uint32_t kFirstNicira = 0x100;
constexpr uint32_t kFirstOnf = 0x200;

// Messages that a version numbers otherwise than Type does.
struct Renumbering {
  Version version;
  uint16_t number;
  Type type;
};
constexpr Renumbering kRenumberings[] = {
    {Version::k10, 15, Type::kPortMod},         {Version::k10, 16, Type::kMultipartRequest},
    {Version::k10, 17, Type::kMultipartReply},  {Version::k10, 18, Type::kBarrierRequest},
    {Version::k10, 19, Type::kBarrierReply},    {Version::k13, 1911, Type::kRoleStatus},
    {Version::k13, 2300, Type::kBundleControl}, {Version::k13, 2301, Type::kBundleAdd},
};

// Takes an experimenter and its type, and gives them one number.
absl::StatusOr<uint16_t> ReadExtension(Reader& body) {
  const uint32_t experimenter = body.U32();
  const uint32_t type = body.U32();
  if (body.Overran()) return Refuse(kBadLength, "an experimenter's message is cut short");
  if (experimenter != kNicira && experimenter != kOnf)
    return Refuse(kBadExperimenter, "experimenter 0x", absl::Hex(experimenter),
                  " is not supported");
  if (experimenter == kNicira && type < kFirstOnf - kFirstNicira) return kFirstNicira + type;
  if (experimenter == kOnf && type >= kFirstOnf && type <= UINT16_MAX) return type;
  return Refuse(kBadExperimenterType, "experimenter type ", type, " is not supported");
}

void WriteExtension(Writer& out, uint16_t number) {
  number >= kFirstOnf ? out.U32(kOnf).U32(number) : out.U32(kNicira).U32(number - kFirstNicira);
}

}  // namespace

absl::StatusOr<size_t> Message::Split(absl::string_view input) {
  if (input.size() < kHeaderBytes) return 0;
  const size_t length = Reader(input.substr(2)).U16();
  if (length < kHeaderBytes)
    return absl::InvalidArgumentError("a message is shorter than its own header");
  return length <= input.size() ? length : 0;
}

absl::StatusOr<Message> Message::Parse(absl::string_view bytes) {
  Reader reader(bytes);
  const auto version = static_cast<Version>(reader.U8());
  uint16_t number = reader.U8();
  reader.Skip(2);
  const uint32_t xid = reader.U32();
  if (number == static_cast<uint16_t>(Type::kExperimenter)) {
    ASSIGN_OR_RETURN(number, ReadExtension(reader));
  } else if (number > (version == Version::k10 ? 19 : version == Version::k13 ? 29 : 34)) {
    return Refuse(kBadType, "message type ", number, " is not supported");
  }
  auto type = static_cast<Type>(number);
  for (const Renumbering& other : kRenumberings) {
    if (other.version == version && other.number == number) type = other.type;
  }
  return Message{bytes, version, type, xid, reader.Rest()};
}

bool WriteMessage(std::string& out, Version version, Type type, uint32_t xid,
                  absl::FunctionRef<void(Writer&)> write_body) {
  auto number = static_cast<uint16_t>(type);
  for (const Renumbering& other : kRenumberings) {
    if (other.version == version && other.type == type) number = other.number;
  }
  const bool is_extension = number >= kFirstNicira;
  Writer writer(out);
  const size_t start = writer.Size();
  writer.U8(static_cast<uint8_t>(version));
  writer.U8(is_extension ? static_cast<uint8_t>(Type::kExperimenter) : number).U16(0).U32(xid);
  if (is_extension) WriteExtension(writer, number);
  write_body(writer);
  writer.SetLength(start + 2, start);
  if (out.size() - start <= kLongestMessage) return true;
  out.resize(start);
  return false;
}

absl::StatusOr<Multipart> ReadMultipart(Reader& body, Version version) {
  uint16_t number = body.U16();
  const bool has_more = body.U16() != 0;
  if (version != Version::k10) body.Skip(4);
  if (body.Overran()) return Refuse(kBadLength, "a multipart request is cut short");
  if (has_more) return Refuse(kMultipartOverflow, "a request must fit in one message");
  if (number == kExperimenter) {
    ASSIGN_OR_RETURN(number, ReadExtension(body));
    if (version == Version::k10) body.Skip(4);
  } else if (number >= kFirstNicira) {
    return Refuse(kBadMultipart, "multipart type ", number, " is not supported");
  }
  return static_cast<Multipart>(number);
}

bool MultipartReply::Add(absl::FunctionRef<void(Writer&)> write_entry) {
  constexpr size_t kRoom = kLongestMessage - 24;
  const size_t start = entries_.size();
  Writer writer(entries_);
  write_entry(writer);
  if (entries_.size() <= kRoom) return true;
  std::string entry = entries_.substr(start);
  entries_.resize(start);
  if (entry.size() > kRoom) return false;
  Send(/*more=*/true);
  entries_ = std::move(entry);
  return true;
}

void MultipartReply::Send(bool more) {
  WriteMessage(out_, version_, Type::kMultipartReply, xid_, [&](Writer& out) {
    const auto number = static_cast<uint16_t>(kind_);
    out.U16(number >= kFirstNicira ? kExperimenter : number).U16(more ? 1 : 0);
    if (version_ != Version::k10) out.Zeros(4);
    if (number >= kFirstNicira) WriteExtension(out, number);
    if (number >= kFirstNicira && version_ == Version::k10) out.Zeros(4);
    out.Bytes(entries_);
  });
}

}  // namespace flowtier::openflow
