// A quick look at a write's bytes, which spares most writes RefuseUnknownFields and its reflection.

#ifndef FLOWTIER_PROTO_KNOWN_FIELDS_H_
#define FLOWTIER_PROTO_KNOWN_FIELDS_H_

#include "absl/strings/string_view.h"

namespace flowtier {

// For a WriteRequest that can be parsed. It is unsure of packed fields, and then false.
bool SurelyHasNoUnknownFields(absl::string_view write_request);

}  // namespace flowtier

#endif  // FLOWTIER_PROTO_KNOWN_FIELDS_H_
