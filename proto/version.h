// The release that the daemon and its clients were built from.

#ifndef FLOWTIER_PROTO_VERSION_H_
#define FLOWTIER_PROTO_VERSION_H_

namespace flowtier {

inline constexpr char kVersion[] = "0.1.0";

}  // namespace flowtier

#endif  // FLOWTIER_PROTO_VERSION_H_
