// What the codec's files share.

#ifndef FLOWTIER_PROTO_CODEC_PARTS_H_
#define FLOWTIER_PROTO_CODEC_PARTS_H_

#include <limits>

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "proto/codec.h"

namespace flowtier {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename T>
absl::StatusOr<T> At(const char* place, absl::StatusOr<T> result) {
  if (!result.ok()) return WithContext(result.status(), place);
  return result;
}

inline absl::Status AtIndex(const char* list, size_t index, const absl::Status& status) {
  return WithContext(status, absl::StrCat(list, "[", index, "]"));
}

template <typename Integer>
absl::StatusOr<Integer> Narrow(const char* name, uint32_t value,
                               Integer max = std::numeric_limits<Integer>::max()) {
  if (value > max) return Invalid(name, " ", value, " is out of range: the largest is ", max);
  return static_cast<Integer>(value);
}

// A value for `width` bits of `field`.
absl::StatusOr<FieldValue> DecodeValue(const v1::Value& message, const FieldInfo& field,
                                       uint32_t width, PortResolver resolve);
absl::StatusOr<Slice> DecodeSlice(const v1::FieldRef& ref);
absl::StatusOr<FieldBits> DecodeBits(const v1::FieldBits& message, PortResolver resolve);

void EncodeBits(const FieldBits& bits, v1::FieldBits& message);

}  // namespace flowtier

#endif  // FLOWTIER_PROTO_CODEC_PARTS_H_
