#include "controller/frontend/openflow/codec/match.h"

#include <netinet/in.h>

#include <bit>
#include <bitset>

#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

using enum Field;

constexpr uint16_t kOxmMatch = 1;
constexpr uint8_t kNxmCookie = 30;
constexpr uint8_t kOxmPacketType = 44;

// OpenFlow 1.0's wildcards. An address has the number of its low bits that do not count.
enum Wildcard10 : uint32_t {
  kAnyInPort = 1 << 0,
  kAnyVlan = 1 << 1,
  kAnyEthSrc = 1 << 2,
  kAnyEthDst = 1 << 3,
  kAnyEthType = 1 << 4,
  kAnyProtocol = 1 << 5,
  kAnyTpSrc = 1 << 6,
  kAnyTpDst = 1 << 7,
  kAnyPriority = 1 << 20,
  kAnyTos = 1 << 21,
  kAnything = (1 << 22) - 1,
};
constexpr int kSourceShift = 8;
constexpr int kDestinationShift = 14;
constexpr uint16_t kUntagged10 = 0xffff;

// OXM has the two parts of a tag apart.
void WriteTag(Writer& out, const FieldBits& tci, Version version) {
  const FieldValue id_bits = Describe(kVlanVid).AllOnes();
  if ((tci.mask & id_bits) != 0)
    WriteBits(out, {kVlanVid, tci.value & id_bits, tci.mask & id_bits}, version);
  if (tci.mask > id_bits && (tci.value & FT_VLAN_PRESENT) != 0)
    WriteBits(out, {kVlanPcp, tci.value >> 13, Describe(kVlanPcp).AllOnes()}, version);
}

}  // namespace

absl::StatusOr<Match> MatchEntries::ToMatch() const {
  size_t bad = 0;
  absl::StatusOr<Match> match = Match::FromTerms(terms, &bad);
  if (match.ok()) return match;
  const FieldInfo& field = Describe(terms[bad].field);
  const bool is_masked = !field.maskable && terms[bad].mask != field.AllOnes();
  return WithCode(match.status(), is_masked ? kBadMask : kBadPrerequisite);
}

// Inlining keeps its many small results out of memory, where loading each whole would stall.
[[gnu::flatten]] absl::StatusOr<MatchEntries> ReadEntries(absl::string_view bytes) {
  MatchEntries entries;
  entries.terms.reserve(8);
  std::bitset<static_cast<size_t>(kEnd)> seen;
  for (Reader in(bytes); !in.Done();) {
    const FieldHeader header = FieldHeader::Read(in);
    if (in.Overran() || header.length > in.Left())
      return Refuse(kBadMatchLength, "a match is cut short");
    if (header.Is(OxmId::kNxm1, kNxmCookie) && header.length == (header.has_mask ? 16 : 8)) {
      entries.cookie = in.U64();
      entries.cookie_mask = header.has_mask ? in.U64() : UINT64_MAX;
    } else if (header.Is(OxmId::kOpenFlowBasic, kOxmPacketType)) {
      if (in.Number(header.length) != 0)
        return Refuse(kBadValue, "every packet is an Ethernet frame");
    } else {
      ASSIGN_OR_RETURN(const FieldBits term, ReadBits(header, in, kBadField));
      if (seen[static_cast<size_t>(term.field)])
        return Refuse(kDuplicateField, Describe(term.field).name, " is given twice");
      seen.set(static_cast<size_t>(term.field));
      entries.terms.push_back(term);
    }
  }
  return entries;
}

void WriteEntries(Writer& out, absl::Span<const FieldBits> terms, Version version) {
  for (const FieldBits& term : terms) {
    term.field == kVlanTci&& version != Version::k10 ? WriteTag(out, term, version)
                                                     : WriteBits(out, term, version);
  }
}

absl::StatusOr<MatchEntries> ReadOxmMatch(Reader& in) {
  auto [type, entries] = in.NextTlv();
  if (in.Overran()) return Refuse(kBadMatchLength, "a match is cut short");
  if (type != kOxmMatch) return Refuse(kBadMatchType, "a match must be OXM");
  return ReadEntries(entries.Rest());
}

void WriteOxmMatch(Writer& out, absl::Span<const FieldBits> terms, Version version) {
  out.Property(kOxmMatch, [&] { WriteEntries(out, terms, version); });
}

void WriteNxmMatch(Writer& out, absl::Span<const FieldBits> terms, size_t length_at) {
  const size_t start = out.Size();
  WriteEntries(out, terms, Version::k10);
  out.SetLength(length_at, start);
  out.Pad(start);
}

Match10 ReadMatch10(Reader& in) {
  const uint32_t wildcards = in.U32() & kAnything;
  Match match;
  const auto wants = [&](uint32_t wildcard) { return (wildcards & wildcard) == 0; };
  const auto add = [&](bool wanted, FieldValue value, std::initializer_list<Field> choices,
                       FieldValue mask = absl::Uint128Max()) {
    for (const Field id : choices) {
      const FieldInfo& field = Describe(id);
      if (wanted && match.Implies(field.prerequisite))
        match.Add({id, value, mask & field.AllOnes()});
    }
  };
  add(wants(kAnyInPort), in.U16(), {kInPort});
  add(wants(kAnyEthSrc), in.Number(6), {kEthSrc});
  add(wants(kAnyEthDst), in.Number(6), {kEthDst});
  const uint16_t vlan = in.U16();
  const uint8_t priority = in.U8();
  if (wants(kAnyVlan) && vlan == kUntagged10) {
    add(true, 0, {kVlanTci});
  } else {
    add(wants(kAnyVlan), FT_VLAN_PRESENT | vlan, {kVlanVid});
    add(wants(kAnyPriority), FT_VLAN_PRESENT | priority << 13, {kVlanTci}, 0xf000);
  }
  in.Skip(1);
  const uint16_t type = in.U16();
  add(wants(kAnyEthType), type < 0x600 ? uint16_t{FT_ETH_TYPE_NONE} : type, {kEthType});
  add(wants(kAnyTos), in.U8() >> 2, {kIpDscp});
  add(wants(kAnyProtocol), in.U8(), {kIpProto, kArpOp});
  in.Skip(2);
  const auto prefix = [&](int shift) {
    return FieldValue{UINT64_MAX} << (wildcards >> shift & 0x3f);
  };
  add(true, in.U32(), {kIpv4Src, kArpSpa}, prefix(kSourceShift));
  add(true, in.U32(), {kIpv4Dst, kArpTpa}, prefix(kDestinationShift));
  add(wants(kAnyTpSrc), in.U16(), {kTpSrc, kIcmpType, kIcmpv6Type});
  add(wants(kAnyTpDst), in.U16(), {kTpDst, kIcmpCode, kIcmpv6Code});
  return {match, wildcards == 0};
}

void WriteMatch10(Writer& out, const Match& match) {
  const FlowKey& value = match.value;
  const FlowKey& mask = match.mask;
  const auto get = [&](Field field) { return Describe(field).Get(value); };
  const auto unless = [&](Field field, uint32_t wildcard) {
    return Describe(field).Get(mask) != 0 ? 0 : wildcard;
  };
  const auto open_bits = [&](uint32_t address_mask) -> uint32_t {
    return match.Implies(Prerequisite::kIpv6) ? 32 : 32 - std::countl_one(ntohl(address_mask));
  };
  const bool untagged = mask.vlan_tci[0] != 0 && value.vlan_tci[0] == 0;
  const bool has_id = (Describe(kVlanVid).Get(mask) & 0xfff) != 0;
  out.U32(unless(kInPort, kAnyInPort) | (untagged || has_id ? 0U : uint32_t{kAnyVlan}) |
          unless(kEthSrc, kAnyEthSrc) | unless(kEthDst, kAnyEthDst) |
          unless(kEthType, kAnyEthType) | unless(kIpProto, kAnyProtocol) |
          unless(kTpSrc, kAnyTpSrc) | unless(kTpDst, kAnyTpDst) |
          open_bits(mask.ipv4_src) << kSourceShift | open_bits(mask.ipv4_dst) << kDestinationShift |
          unless(kVlanPcp, kAnyPriority) | unless(kIpDscp, kAnyTos));
  out.Number(get(kInPort), 2).Number(get(kEthSrc), 6).Number(get(kEthDst), 6);
  out.Number(untagged ? kUntagged10 : get(kVlanVid) & 0xfff, 2).Number(get(kVlanPcp), 1).Zeros(1);
  out.Number(get(kEthType), 2).Number(get(kIpDscp) << 2, 1).Number(get(kIpProto), 1).Zeros(2);
  out.Number(get(kIpv4Src), 4)
      .Number(get(kIpv4Dst), 4)
      .Number(get(kTpSrc), 2)
      .Number(get(kTpDst), 2);
}

}  // namespace flowtier::openflow
