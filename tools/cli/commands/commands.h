// The commands, apart from the parsing of their flags. Each prints its own result.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_COMMANDS_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_COMMANDS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "datapath/model/resource.h"
#include "tools/cli/commands/context.h"

namespace flowtier::cli {

absl::Status ShowStatus(const Context& context);
absl::Status Teardown(const Context& context);

// What is not given stays as it is.
struct BridgeFlags {
  std::vector<std::string> labels;  // "KEY=VALUE".
  std::optional<uint32_t> mac_ageing;
  std::optional<uint32_t> mac_table_size;
  std::optional<std::string> snooping;  // "off", "on" or "strict".
};
absl::Status Apply(const BridgeFlags& flags, v1::Bridge& bridge);

absl::Status AddBridge(const Context& context, const std::string& name, const BridgeFlags& flags,
                       bool may_exist);
absl::Status DeleteBridge(const Context& context, const std::string& name);
absl::Status ListBridges(const Context& context);

// What is not given stays as it is.
struct PortFlags {
  std::optional<std::string> number;  // Or "local".
  std::optional<std::string> hook;    // "auto", "xdp" or "tc".
  std::optional<std::string> fail;    // "drop" or "host".
  std::optional<bool> zero_copy;
  std::optional<uint32_t> mtu;
  std::optional<std::string> mac;
  std::optional<std::string> type;  // "device", "internal", "patch" or a tunnel's.
  std::optional<std::string> peer;
  std::optional<std::string> remote;  // For these two, or "flow".
  std::optional<std::string> key;
  std::optional<std::string> local;  // Or "any".
  std::optional<std::string> dst_port;
  std::optional<std::string> tag;     // Or "none".
  std::optional<std::string> trunks;  // "10,20-29", or "all".
  std::vector<std::string> labels;
  std::vector<std::string> removed_labels;
  std::optional<std::string> if_absent;  // "refuse", "wait" or "delete".
  std::optional<std::string> members;    // "eth1,eth2".
  std::optional<std::string> bond_mode;  // "active-backup", "lacp" or "lacp-fast".
  std::optional<bool> multicast_router;
  std::optional<std::string> police;  // These five may be "none".
  std::optional<std::string> police_burst;
  std::optional<std::string> police_packets;
  std::optional<std::string> police_packets_burst;
  std::optional<std::string> max_rate;
  std::vector<std::string> queues;  // "1,min=10mbit,max=1gbit", or just "none".
};
absl::Status Apply(const PortFlags& flags, v1::Port& port);
absl::Status AddPort(const Context& context, const std::string& name, const PortFlags& flags,
                     bool may_exist);
absl::Status SetPort(const Context& context, const std::string& name, const PortFlags& flags);
absl::Status DeletePort(const Context& context, const std::string& name);
absl::Status ShowPort(const Context& context, const std::string& name);
absl::Status ListPorts(const Context& context);

struct DeleteFlags {
  bool strict = false;
  bool all = false;
};
struct LoadFlags {
  bool replace = false;
  bool dry_run = false;
};
absl::Status AddRule(const Context& context, const std::string& text);
absl::Status DeleteRules(const Context& context, const std::string& match, DeleteFlags flags);
absl::Status ListRules(const Context& context, const std::string& match);
absl::Status LoadRules(const Context& context, const std::string& path, LoadFlags flags);

absl::Status AddResource(const Context& context, ResourceKind kind, const std::string& text);
absl::Status ListResources(const Context& context, ResourceKind kind);
absl::Status LoadResources(const Context& context, ResourceKind kind, const std::string& path,
                           LoadFlags flags);

// `id` is a number, or as the text begins: "group_id=1". With `all` it is empty.
absl::Status DeleteResources(const Context& context, ResourceKind kind, const std::string& id,
                             bool all);

struct ConnectionFlags {
  std::optional<uint16_t> zone;
  std::optional<std::string> reply;  // A match for the reply direction.
};
absl::Status ListConnections(const Context& context, const std::string& match,
                             const ConnectionFlags& flags);
absl::Status FlushConnections(const Context& context, const std::string& match,
                              const ConnectionFlags& flags);
absl::Status ListFdb(const Context& context);
absl::Status FlushFdb(const Context& context);
absl::Status ListMemberships(const Context& context);

struct TalkersFlags {
  double seconds = 2;
  uint32_t sampling = 100;
  uint32_t limit = 10;
};
absl::Status ListTalkers(const Context& context, TalkersFlags flags);

// An empty `tier` means all of them, and so does a `limit` of zero.
absl::Status ListFlows(const Context& context, const std::string& tier, uint32_t limit);

// `text` is a match, or with `frame`, which is in hex, only the ingress port. `ct_next` has the
// states that successive `ct` actions are to give.
absl::Status Explain(const Context& context, const std::string& text,
                     const std::optional<std::string>& frame,
                     const std::vector<std::string>& ct_next);

absl::Status ExportState(const Context& context);
absl::Status ImportState(const Context& context, const std::string& path, bool dry_run);

// A host file's settings are the command line's flags. Each takes some of those, as in "--tag=5".
struct FlagParsers {
  std::function<absl::Status(std::vector<std::string>, BridgeFlags&)> bridge;
  std::function<absl::Status(std::vector<std::string>, PortFlags&)> port;
};
absl::Status ApplyHostFile(const Context& context, const std::string& path, bool dry_run,
                           const FlagParsers& parsers);

struct TopFlags {
  double interval = 1;  // Seconds.
  uint32_t count = 0;   // Of screens. Zero means until interrupted.
  uint32_t flows = 10;
};
absl::Status Top(const Context& context, TopFlags flags);

struct WatchFlags {
  bool snapshot = false;
  bool flows = true;
};
absl::Status Watch(const Context& context, WatchFlags flags);

struct CaptureFlags {
  std::string path;                // Or "-".
  std::string direction = "both";  // Or "in" or "out".
  uint32_t snap_length = 0;        // Zero means all.
  uint64_t count = UINT64_MAX;
  std::optional<double> duration;  // Seconds.
};
absl::Status Capture(const Context& context, const std::string& port, const std::string& match,
                     const CaptureFlags& flags);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_COMMANDS_H_
