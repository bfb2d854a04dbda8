// The fields that rules match and set, and ways to look them up in their table (field_table.h).

#ifndef FLOWTIER_DATAPATH_MODEL_FIELD_H_
#define FLOWTIER_DATAPATH_MODEL_FIELD_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "datapath/model/field_info.h"
#include "datapath/model/field_table.h"
#include "datapath/model/key.h"
#include "datapath/model/prerequisite.h"

namespace flowtier {

// The bits of kCtState.
inline constexpr uint32_t kCtNew = 0x01;
inline constexpr uint32_t kCtEstablished = 0x02;
inline constexpr uint32_t kCtRelated = 0x04;
inline constexpr uint32_t kCtReply = 0x08;
inline constexpr uint32_t kCtInvalid = 0x10;
inline constexpr uint32_t kCtTracked = 0x20;
inline constexpr uint32_t kCtSourceNat = 0x40;
inline constexpr uint32_t kCtDestinationNat = 0x80;

constexpr absl::Span<const FieldInfo> AllFields() { return field_table::kRows; }
absl::Span<const FieldInfo> HeaderFields();    // Those in the FlowKey.
absl::Span<const FieldInfo> MetadataFields();  // Those in the MetadataKey.

constexpr const FieldInfo& Describe(Field field) {
  return field_table::kRows[static_cast<size_t>(field)];
}

// Code that handles some fields one by one asserts their number, so that a new one stops the build
// there until it is handled too.
constexpr size_t CountFields(auto predicate) {
  return std::ranges::count_if(field_table::kRows, predicate);
}

// A run of a field's bits, counted from the lowest.
struct Slice {
  Field field{};
  uint8_t offset = 0;
  uint8_t width = 0;

  static Slice Whole(Field field) { return {field, 0, Describe(field).bits}; }
  FieldValue Largest() const { return absl::Uint128Max() >> (128 - width); }
  FieldValue Mask() const { return Largest() << offset; }

  friend bool operator==(Slice, Slice) = default;
};

// By name or alias, in either letter case. Null if there is none.
const FieldInfo* FindField(absl::string_view name);

// Null if no field has this number in the API.
const FieldInfo* FindFieldByApiNumber(int number);

// The bits of a packet's key that no flower filter can match on. A filter leaves them out even if
// its flow's mask has them, as a mask that flows share may, and so takes packets with any value
// there. They must therefore never be what rules a flow out.
FlowKey BitsWithoutFlowerKey(const FlowKey& key);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_FIELD_H_
