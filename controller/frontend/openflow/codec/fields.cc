#include "controller/frontend/openflow/codec/fields.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

// The TOS byte, of which it is the DSCP.
constexpr OxmId kNxmTos = {"NXM_OF_IP_TOS", OxmId::kNxm0, 5};
constexpr uint32_t kNshExperimenter = 0x005ad650;
constexpr size_t kTunnelMetadataBytes = 124;

uint64_t KeyOf(OxmId::Class oxm_class, uint8_t field) {
  return uint64_t{oxm_class.experimenter} << 32 | uint32_t{oxm_class.number} << 8 | field;
}

bool IsNxm(OxmId::Class oxm_class) {
  return oxm_class == OxmId::kNxm0 || oxm_class == OxmId::kNxm1;
}

// Of a value.
size_t BytesOf(const FieldInfo& field, OxmId::Class oxm_class) {
  if (field.id == Field::kInPort && !IsNxm(oxm_class)) return 4;
  if (field.id == Field::kArpOp) return 2;
  if (field.id == Field::kTunMetadata0) return kTunnelMetadataBytes;
  return field.bits == 20 ? 4 : (field.bits + 7) / 8;
}

std::string NameOfUnknown(const FieldHeader& header) {
  const auto within = [&](OxmId::Class oxm_class, int first, int last) {
    return header.oxm_class == oxm_class && header.field >= first && header.field <= last;
  };
  if (within(OxmId::kOpenFlowBasic, 34, 36) || within(OxmId::kNxm1, 30, 30)) return "MPLS";
  if (header.oxm_class.experimenter == kNshExperimenter) return "NSH";
  if (within(OxmId::kNxm1, 41, 103)) return absl::StrCat("tun_metadata", header.field - 40);
  return absl::StrFormat("field %d of class %#x", header.field, header.oxm_class.number);
}

}  // namespace

FieldHeader FieldHeader::Read(Reader& in) {
  const uint32_t word = in.U32();
  FieldHeader header = {{static_cast<uint16_t>(word >> 16), 0},
                        static_cast<uint8_t>(word >> 9 & 0x7f),
                        (word & 0x100) != 0,
                        static_cast<uint8_t>(word)};
  if (header.oxm_class.number == kExperimenter) {
    header.oxm_class.experimenter = in.U32();
    header.length -= 4;
  }
  return header;
}

FieldHeader FieldHeader::Of(Field id, Version version) {
  const FieldInfo& field = Describe(id);
  const auto suits = [&](const OxmId& oxm) {
    if (version == Version::k10) return IsNxm(oxm.oxm_class);
    if (id == Field::kTcpFlags && version < Version::k15) return oxm.oxm_class == OxmId::kOnf;
    return oxm.oxm_class == OxmId::kOpenFlowBasic;
  };
  OxmId chosen = id == Field::kIpDscp && version == Version::k10 ? kNxmTos : field.oxm_ids[0];
  for (const OxmId& oxm : field.oxm_ids) {
    if (!oxm.name.empty() && suits(oxm)) chosen = oxm;
  }
  return {chosen.oxm_class, chosen.field, false,
          static_cast<uint8_t>(BytesOf(field, chosen.oxm_class))};
}

void FieldHeader::Write(Writer& out) const {
  const bool is_experimenters = oxm_class.number == kExperimenter;
  out.U16(oxm_class.number)
      .U8(field << 1 | (has_mask ? 1 : 0))
      .U8(length + (is_experimenters ? 4 : 0));
  if (is_experimenters) out.U32(oxm_class.experimenter);
}

absl::StatusOr<const FieldInfo*> FieldHeader::Find(const ErrorCode& code) const {
  static const auto* const kFields = [] {
    auto* fields = new absl::flat_hash_map<uint64_t, const FieldInfo*>(
        {{KeyOf(kNxmTos.oxm_class, kNxmTos.field), &Describe(Field::kIpDscp)}});
    for (const FieldInfo& info : AllFields()) {
      for (const OxmId& oxm : info.oxm_ids) {
        if (!oxm.name.empty()) fields->emplace(KeyOf(oxm.oxm_class, oxm.field), &info);
      }
    }
    return fields;
  }();
  const auto found = kFields->find(KeyOf(oxm_class, field));
  if (found != kFields->end()) return found->second;
  return Refuse(code, NameOfUnknown(*this), " is not supported");
}

int FieldHeader::Shift() const { return Is(kNxmTos.oxm_class, kNxmTos.field) ? 2 : 0; }

// All of a field is all that the model has of it.
absl::StatusOr<Slice> FieldHeader::SliceOf(size_t offset, size_t width) const {
  ASSIGN_OR_RETURN(const FieldInfo* info, Find(kBadField));
  if (offset == 0 && width == 8 * BytesOf(*info, oxm_class) && info->id != Field::kVlanVid)
    return Slice::Whole(info->id);
  const size_t shift = Shift();
  if (width == 0 || offset < shift || offset - shift + width > info->bits)
    return Refuse(kBadArgument, "the bits reach outside ", info->name, ", which has ", info->bits);
  return Slice{info->id, static_cast<uint8_t>(offset - shift), static_cast<uint8_t>(width)};
}

std::pair<uint16_t, uint16_t> FieldHeader::OffsetAndWidthOf(Slice slice) const {
  const bool is_wider = slice.field == Field::kArpOp || Shift() != 0;
  if (is_wider && slice == Slice::Whole(slice.field)) return {0, 8 * length};
  return {slice.offset + Shift(), slice.width};
}

absl::StatusOr<FieldBits> ReadBits(const FieldHeader& header, Reader& in,
                                   const ErrorCode& unknown) {
  ASSIGN_OR_RETURN(const FieldInfo* field, header.Find(unknown));
  const size_t bytes = header.length / (header.has_mask ? 2 : 1);
  const size_t usual = BytesOf(*field, header.oxm_class);
  const bool varies = field->id == Field::kTunMetadata0;
  const absl::string_view value_bytes = in.Bytes(bytes);
  const absl::string_view mask_bytes = in.Bytes(header.length - bytes);
  if (in.Overran() || (varies ? bytes > usual : bytes != usual) ||
      (header.has_mask && mask_bytes.size() != bytes))
    return Refuse(kBadMatchLength, field->name, " has the wrong length");

  FieldValue value = Reader(value_bytes).Number(bytes);
  const FieldValue mask = header.has_mask ? Reader(mask_bytes).Number(bytes) : absl::Uint128Max();
  if ((value & ~mask) != 0) return Refuse(kBadWildcards, field->name, " has bits outside its mask");
  if (field->id == Field::kInPort && bytes == 4) {
    const std::optional<PortNumber> port = NarrowPort(static_cast<uint32_t>(value));
    if (!port) return Refuse(kBadValue, "port ", static_cast<uint32_t>(value), " is out of range");
    value = Raw(*port);
  }
  const int shift = header.Shift();
  if ((value & ~(field->AllOnes() << shift)) != 0 ||
      std::min(value_bytes.find_first_not_of('\0'), bytes) + sizeof(value) < bytes)
    return Refuse(kBadValue, field->name, " is out of range: it has ", field->bits, " bits");
  return FieldBits{field->id, value >> shift, mask >> shift & field->AllOnes()};
}

void WriteBits(Writer& out, const FieldBits& bits, Version version, bool always_masked) {
  const FieldInfo& field = Describe(bits.field);
  FieldHeader header = FieldHeader::Of(bits.field, version);
  const size_t bytes = field.id == Field::kTunMetadata0 ? field.size : header.length;
  header.has_mask = always_masked || bits.mask != field.AllOnes();
  header.length = header.has_mask ? 2 * bytes : bytes;
  header.Write(out);
  const bool is_wide_port = field.id == Field::kInPort && bytes == 4;
  out.Number(is_wide_port ? WidePort(static_cast<PortNumber>(static_cast<uint16_t>(bits.value)))
                          : bits.value << header.Shift(),
             bytes);
  if (header.has_mask) out.Number(bits.mask << header.Shift(), bytes);
}

}  // namespace flowtier::openflow
