// What every command starts from: the global flags and a connection to the daemon.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_CONTEXT_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_CONTEXT_H_

#include <string>

#include "absl/status/status.h"
#include "tools/cli/base/global_flags.h"
#include "tools/cli/base/output.h"
#include "tools/cli/commands/progress.h"
#include "tools/client/client.h"

namespace flowtier::cli {

struct Context {
  Client client;
  GlobalFlags flags;

  std::string bridge() const { return flags.bridge.value_or("default"); }
  std::string owner() const { return flags.owner.value_or("cli"); }

  // Empty, which means everyone's, unless the flag was given.
  std::string listed_owner() const { return flags.owner.value_or(""); }

  v1::WriteRequest NewWrite() const {
    v1::WriteRequest request;
    request.set_owner(owner());
    request.set_force(flags.force);
    return request;
  }

  absl::StatusOr<v1::WriteResponse> Write(const v1::WriteRequest& request) const {
    return WithProgress("the daemon is applying it", [&] { return client.Write(request); });
  }

  // Prints the reply as JSON if that was asked for, and otherwise leaves it to `for_people`.
  template <typename Reply, typename Printer>
  absl::Status Show(const absl::StatusOr<Reply>& reply, Printer for_people) const {
    if (!reply.ok()) return reply.status();
    if (flags.json) return PrintJson(*reply);
    for_people(*reply);
    return absl::OkStatus();
  }
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_CONTEXT_H_
