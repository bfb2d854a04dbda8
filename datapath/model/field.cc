#include "datapath/model/field.h"

#include <endian.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace flowtier {
namespace {

using field_table::kRows;

constexpr bool EveryRow(auto holds) { return std::ranges::all_of(kRows, holds); }

constexpr bool NoTwoRows(auto clash) {
  for (size_t i = 0; i < kRows.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (clash(kRows[i], kRows[j])) return false;
    }
  }
  return true;
}

static_assert(kRows.size() == static_cast<size_t>(Field::kEnd) &&
                  EveryRow([](const FieldInfo& field) { return &Describe(field.id) == &field; }),
              "each Field needs a row, in the same order");

static_assert(EveryRow([](const FieldInfo& field) {
                return field.api_number >= 1 && field.api_number <= kRows.size();
              }) &&
                  NoTwoRows([](const FieldInfo& a, const FieldInfo& b) {
                    return a.api_number == b.api_number;
                  }),
              "a new field takes the next API number");

static_assert(sizeof(MetadataLayout) == sizeof(MetadataLayout::words),
              "MetadataLayout::words must span all the members");

static_assert(EveryRow([](const FieldInfo& field) {
                const size_t key = field.IsHeader() ? sizeof(FlowKey) : sizeof(MetadataKey);
                return field.bits > 0 && field.shift + field.bits <= 8 * field.size &&
                       field.offset + field.size <= key && field.offset % 8 + field.size <= 16;
              }),
              "a field must lie within two neighbouring words of its key");

static_assert(EveryRow([](const FieldInfo& field) {
                return field.IsHeader() == (field.flower.kind != FlowerKey::Kind::kNotGiven);
              }),
              "a header field must say how flower matches it, and metadata cannot");

// The ingress port is in no header, and VLAN tags are popped and pushed.
static_assert(EveryRow([](const FieldInfo& field) {
                const bool in_place =
                    field.IsWritableHeader() && field.category != Category::kFraming;
                return in_place == (field.wire[0].header != WirePlace::Header::kNone);
              }),
              "a header field that is rewritten in place must say where it is in a frame");

template <auto kPredicate>
constexpr auto kRowsWhere = [] {
  std::array<FieldInfo, CountFields(kPredicate)> rows{};
  std::ranges::copy_if(kRows, rows.begin(), kPredicate);
  return rows;
}();

constexpr bool LacksFlowerKey(const FieldInfo& field) {
  return field.flower.kind == FlowerKey::Kind::kNone;
}

// A field is read and written as part of two neighbouring words of the key, because loading a word
// just after storing its bytes one by one stalls the processor.
constexpr int BitsBelow(const FieldInfo& field) {
  return 128 - 8 * (field.offset % 8 + field.size) + field.shift;
}

absl::flat_hash_map<std::string, const FieldInfo*> IndexByName() {
  absl::flat_hash_map<std::string, const FieldInfo*> index;
  for (const FieldInfo& field : kRows) {
    for (const absl::string_view name : field.Names()) index[absl::AsciiStrToLower(name)] = &field;
  }
  return index;
}

}  // namespace

std::vector<absl::string_view> FieldInfo::Names() const {
  std::vector<absl::string_view> names = absl::StrSplit(aliases, ' ', absl::SkipEmpty());
  names.insert(names.begin(), name);
  for (const OxmId& oxm_id : oxm_ids) {
    if (!oxm_id.name.empty()) names.push_back(oxm_id.name);
  }
  return names;
}

FieldValue FieldInfo::GetFrom(const __u64* words) const {
  const auto* pair = &words[offset / 8];
  if (const int below = BitsBelow(*this) - 64; below >= 0)  // As most are, it is within one word.
    return be64toh(pair[0]) >> below & UINT64_MAX >> (64 - bits);
  return absl::MakeUint128(be64toh(pair[0]), be64toh(pair[1])) >> BitsBelow(*this) & AllOnes();
}

void FieldInfo::SetIn(__u64* words, FieldValue value) const {
  if (const int below = BitsBelow(*this) - 64; below >= 0) {
    const uint64_t differs = absl::Uint128Low64(GetFrom(words) ^ value);
    words[offset / 8] ^= htobe64((differs & UINT64_MAX >> (64 - bits)) << below);
    return;
  }
  const FieldValue change = ((GetFrom(words) ^ value) & AllOnes()) << BitsBelow(*this);
  words[offset / 8] ^= htobe64(absl::Uint128High64(change));
  words[offset / 8 + 1] ^= htobe64(absl::Uint128Low64(change));
}

// Whole masks are kept ready, since reading a key that has just been put together stalls too.
FlowKey FieldInfo::Place(FieldValue value) const {
  static const auto kMasks = [] {
    std::array<FlowKey, kRows.size()> masks;
    for (const FieldInfo& field : HeaderFields())
      field.Set(masks[static_cast<size_t>(field.id)], field.AllOnes());
    return masks;
  }();
  if (value == AllOnes()) return kMasks[static_cast<size_t>(id)];
  FlowKey key;
  Set(key, value);
  return key;
}

absl::Span<const FieldInfo> HeaderFields() { return kRowsWhere<&FieldInfo::IsHeader>; }
absl::Span<const FieldInfo> MetadataFields() { return kRowsWhere<&FieldInfo::IsMetadata>; }

const FieldInfo* FindField(absl::string_view name) {
  static const auto* const kIndex = new auto(IndexByName());
  const auto found = kIndex->find(absl::AsciiStrToLower(name));
  return found == kIndex->end() ? nullptr : found->second;
}

const FieldInfo* FindFieldByApiNumber(int number) {
  static constexpr auto kByNumber = [] {
    std::array<const FieldInfo*, kRows.size() + 1> fields{};
    for (const FieldInfo& field : kRows) fields[field.api_number] = &field;
    return fields;
  }();
  return static_cast<size_t>(number) < kByNumber.size() ? kByNumber[number] : nullptr;
}

FlowKey BitsWithoutFlowerKey(const FlowKey& key) {
  FlowKey bits;
  for (const FieldInfo& field : kRowsWhere<LacksFlowerKey>) {
    if (Meets(key, field.prerequisite)) bits |= field.Mask();
  }
  return bits;
}

}  // namespace flowtier
