// The API's streaming calls, behind plain types so that tests need not compile gRPC's headers.
//
// Each ends with DEADLINE_EXCEEDED rather than hang, and is cancelled when destroyed.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_CALLS_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_CALLS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tools/client/client.h"

namespace flowtier {

// Each call of it gives the next reply, or the error that ended the stream.
template <typename Reply>
using Replies = std::function<absl::StatusOr<Reply>()>;

// Both return once the daemon at `address` has taken up the call. They read only a little ahead of
// the caller, so the daemon notices one who is slow.
Replies<v1::WatchResponse> Watch(const std::string& address, const v1::WatchRequest& request);
Replies<v1::PacketIn> ReceivePackets(const std::string& address,
                                     const v1::ReceivePacketsRequest& request);

// A WriteStream on a connection of its own, which sends nothing for as long as the result lives.
std::shared_ptr<void> StalledWrite(const std::string& address);

// The same for any method, by its path, with a client that sends an empty request and has no room
// for a reply.
std::shared_ptr<void> StalledCalls(const std::string& address, const std::string& method,
                                   int count);

// Sends `parts` in one WriteStream, and then closes it, or cancels it if `go_ahead` says no.
absl::StatusOr<v1::WriteResponse> WriteInParts(const Client& client,
                                               const std::vector<v1::WriteRequest>& parts,
                                               absl::FunctionRef<bool()> go_ahead);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_CALLS_H_
