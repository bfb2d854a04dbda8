// The spelling of numbers, ports and field values, in and out.

#ifndef FLOWTIER_DATAPATH_TEXT_VALUES_H_
#define FLOWTIER_DATAPATH_TEXT_VALUES_H_

#include <limits>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"

namespace flowtier::text {

// Written as in C: decimal, hexadecimal after "0x", or octal after "0".
absl::StatusOr<FieldValue> ParseNumber(absl::string_view text, FieldValue max);

template <typename Integer>
absl::StatusOr<Integer> ParseInteger(absl::string_view text,
                                     Integer max = std::numeric_limits<Integer>::max()) {
  ASSIGN_OR_RETURN(const FieldValue value, ParseNumber(text, max));
  return static_cast<Integer>(value);
}

// A number, LOCAL, ANY, or a name, which may be quoted.
absl::StatusOr<PortNumber> ParsePort(absl::string_view text, const PortNames& ports);

// The name of one of the ports, which may be quoted. FormatPortName is the inverse.
absl::StatusOr<std::string> ParsePortName(absl::string_view text, const PortNames& ports);
std::string FormatPortName(const std::string& name);

// "VALUE" or "VALUE/MASK", in the field's format. The caller judges whether it may be masked.
absl::StatusOr<FieldBits> ParseBits(const FieldInfo& field, absl::string_view text,
                                    const PortNames& ports);

// Unset if it is none, or has a mask.
std::optional<MacAddress> ParseMac(absl::string_view text);

// Any number of bytes, with colons between them.
std::string FormatMac(absl::string_view bytes);
inline std::string FormatMac(const MacAddress& mac) {
  return FormatMac({reinterpret_cast<const char*>(mac.data()), mac.size()});
}

// A value of nw_tos, as bits of ip_dscp.
absl::StatusOr<FieldBits> ParseTos(absl::string_view text);

std::string FormatValue(const FieldInfo& field, FieldValue value);

// The inverse of ParseBits.
std::string FormatBits(const FieldBits& bits);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_VALUES_H_
