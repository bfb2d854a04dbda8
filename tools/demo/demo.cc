#include "tools/demo/demo.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/namespace.h"
#include "tests/lab/ping.h"
#include "tests/lab/switch.h"
#include "tests/lab/tcp.h"
#include "tests/lab/veth.h"
#include "tools/demo/all_tiers.h"
#include "tools/demo/console.h"
#include "tools/os/interrupt.h"
#include "tools/os/process.h"
#include "tools/os/wait.h"

namespace flowtier::demo {
namespace {

constexpr absl::Duration kTimeout = absl::Seconds(5);
constexpr int kLaterPings = 100;
constexpr double kLeastPercentInKernel = 95;
constexpr std::array kShownTiers = {"user", "xdp", "tc-bpf"};

// A host's port has the host's name.
struct Host {
  const char* name;
  const char* address;
};

// Two hosts that talk, and the tier in which their flows should end up.
struct Scene {
  const char* heading;
  const char* story;
  Host client;
  Host server;
  lab::Offloads offloads;
  lab::Hook hook;
  const char* tier;
};

constexpr std::array<Scene, 2> kScenes = {{
    {.heading = "1. At the XDP hook, as on a physical NIC",
     .story = "A flow's first packet goes up to the daemon (`user`), which runs the rules and\n"
              "caches the result in a BPF table. Later packets never leave the driver (`xdp`).\n"
              "These two hosts have their offloads off, so XDP sees frames as on a wire.\n"
              "(Rules this simple would be cached when written, but for --ahead-flows=0.)",
     .client = {"alice", "10.0.0.1"},
     .server = {"bob", "10.0.0.2"},
     .offloads = lab::Offloads::kForXdp,
     .hook = lab::Hook::kXdp,
     .tier = "xdp"},
    {.heading = "2. At the tc hook, as for containers",
     .story = "These two veths are untouched, so they leave checksums and segmentation for\n"
              "later, which XDP cannot cope with. flowtier runs the same table at the tc hook\n"
              "instead (`tc-bpf`), where TCP crosses up to 64 kB at a time.",
     .client = {"carol", "10.0.0.3"},
     .server = {"dave", "10.0.0.4"},
     .offloads = lab::Offloads::kDefault,
     .hook = lab::Hook::kAuto,
     .tier = "tc-bpf"},
}};

std::vector<Column> TrafficColumns() {
  std::vector<Column> columns = {{.title = "traffic", .width = 16},
                                 {.title = "result", .width = 15}};
  for (const char* tier : kShownTiers) {
    columns.push_back({.title = absl::StrCat("in ", tier), .align = Align::kRight, .width = 11});
  }
  return columns;
}

absl::StatusOr<std::string> MedianPing(const lab::Namespace& from, const Host& to, int count) {
  ASSIGN_OR_RETURN(std::vector<absl::Duration> times,
                   lab::Ping(from, to.address, {.count = count, .timeout = kTimeout}));
  std::ranges::sort(times);
  return absl::StrCat(FormatTime(times[times.size() / 2]), count > 1 ? " median" : "");
}

class Demo {
 public:
  Demo(const DemoOptions& options, const lab::Namespace& switch_ns, lab::Switch& sw)
      : options_(options), switch_ns_(switch_ns), switch_(sw) {}

  absl::Status Run() {
    for (const Scene& scene : kScenes) RETURN_IF_ERROR(Play(scene));
    return ShowRules();
  }

 private:
  // Sends something, and says in a few words how it went.
  using Traffic = absl::FunctionRef<absl::StatusOr<std::string>()>;

  absl::Status Play(const Scene& scene) {
    PrintHeading(scene.heading);
    PrintText(absl::StrCat(scene.story, "\n"));
    ASSIGN_OR_RETURN(const lab::Namespace client, AddHost(scene, scene.client));
    ASSIGN_OR_RETURN(const lab::Namespace server, AddHost(scene, scene.server));
    RETURN_IF_ERROR(AddRulesFor(scene.client));
    RETURN_IF_ERROR(AddRulesFor(scene.server));
    RETURN_IF_ERROR(ShowTraffic(scene, client, server));
    return ShowFlows(scene);
  }

  absl::StatusOr<lab::Namespace> AddHost(const Scene& scene, const Host& host) {
    ASSIGN_OR_RETURN(lab::Namespace ns, lab::Namespace::Create());
    RETURN_IF_ERROR(lab::AddVeth(switch_ns_, ns,
                                 {.port = host.name,
                                  .addresses = {absl::StrCat(host.address, "/24")},
                                  .offloads = scene.offloads}));
    PrintText(absl::StrCat("$ flowtier port add ", host.name,
                           scene.hook == lab::Hook::kXdp ? " --hook xdp" : ""));
    RETURN_IF_ERROR(switch_.AddPort(host.name, scene.hook));
    return ns;
  }

  absl::Status AddRulesFor(const Host& host) {
    for (const char* match : {"arp,arp_tpa", "ip,nw_dst"}) {
      const std::string rule =
          absl::StrFormat("%s=%s actions=output:%s", match, host.address, host.name);
      PrintText(absl::StrCat("$ flowtier rule add '", rule, "'"));
      RETURN_IF_ERROR(switch_.LoadRules(rule));
    }
    return absl::OkStatus();
  }

  absl::Status ShowTraffic(const Scene& scene, const lab::Namespace& client,
                           const lab::Namespace& server) {
    const auto pings = [&](int count) {
      return [&, count] { return MedianPing(client, scene.server, count); };
    };
    const auto tcp = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(const lab::TcpResult result,
                       lab::StreamTcp(client, server, scene.server.address, options_.tcp_duration,
                                      {.stall = kTimeout}));
      return absl::StrFormat("%.1f Gbit/s", result.gigabits_per_second());
    };

    PrintTitles(TrafficColumns());
    ASSIGN_OR_RETURN(const lab::TierPackets first, Step("first ping", pings(1)));
    if (first.In("user") == 0) return absl::InternalError("no first packet came to `user`");
    RETURN_IF_ERROR(AwaitPromotion(scene));
    RETURN_IF_ERROR(
        KernelStep(scene, absl::StrCat(kLaterPings, " more pings"), pings(kLaterPings)));
    return KernelStep(scene, "TCP for " + absl::FormatDuration(options_.tcp_duration), tcp);
  }

  // Prints a row of the traffic table, and returns its packets.
  absl::StatusOr<lab::TierPackets> Step(const std::string& name, Traffic traffic) {
    RETURN_IF_ERROR(os::CheckInterrupt());
    ASSIGN_OR_RETURN(const lab::TierPackets before, switch_.Packets());
    ASSIGN_OR_RETURN(std::string outcome, traffic());
    ASSIGN_OR_RETURN(const lab::TierPackets after, switch_.Packets());
    const lab::TierPackets packets = after - before;
    Row row = {name, std::move(outcome)};
    for (const char* tier : kShownTiers) row.push_back(FormatCount(packets.In(tier)));
    PrintRow(TrafficColumns(), row);
    return packets;
  }

  // A step that the scene's tier must carry.
  absl::Status KernelStep(const Scene& scene, const std::string& name, Traffic traffic) {
    ASSIGN_OR_RETURN(const lab::TierPackets packets, Step(name, traffic));
    if (packets.Percent(scene.tier) >= kLeastPercentInKernel) return absl::OkStatus();
    return absl::InternalError(absl::StrFormat("%s should have run in `%s`, but ran in: %s", name,
                                               scene.tier, packets.FormatShares()));
  }

  absl::StatusOr<std::vector<lab::FlowSummary>> FlowsOf(const Scene& scene) {
    ASSIGN_OR_RETURN(std::vector<lab::FlowSummary> flows, switch_.Flows());
    std::erase_if(flows, [&](const lab::FlowSummary& flow) {
      return flow.in_port != scene.client.name && flow.in_port != scene.server.name;
    });
    return flows;
  }

  absl::Status AwaitPromotion(const Scene& scene) {
    const auto promoted = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::vector<lab::FlowSummary> flows, FlowsOf(scene));
      if (flows.empty()) return absl::InternalError("the first ping left no flows");
      for (const lab::FlowSummary& flow : flows) {
        if (flow.tier == scene.tier) continue;
        return absl::InternalError(absl::StrFormat("a flow from %s is in `%s`, not `%s`: %s",
                                                   flow.in_port, flow.tier, scene.tier,
                                                   flow.refusals));
      }
      return absl::OkStatus();
    };
    return os::WaitUntilOk(promoted, kTimeout);
  }

  absl::Status ShowFlows(const Scene& scene) {
    ASSIGN_OR_RETURN(const std::vector<lab::FlowSummary> flows, FlowsOf(scene));
    std::vector<Row> rows;
    for (const lab::FlowSummary& flow : flows) {
      rows.push_back({flow.in_port, flow.match, flow.actions, flow.tier, FormatCount(flow.packets),
                      FormatBytes(flow.bytes)});
    }
    PrintText("\n$ flowtier flow list");
    PrintTable({{"from"},
                {"match"},
                {"actions"},
                {"tier"},
                {"packets", Align::kRight},
                {"bytes", Align::kRight}},
               rows);
    return absl::OkStatus();
  }

  absl::Status ShowRules() {
    std::vector<lab::RuleSummary> rules;
    lab::TierPackets carried;
    // The two readings agree only once the last packet has passed.
    const auto balanced = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(rules, switch_.Rules());
      ASSIGN_OR_RETURN(carried, switch_.Packets());
      uint64_t counted = 0;
      for (const lab::RuleSummary& rule : rules) counted += rule.packets;
      if (counted == carried.Total()) return absl::OkStatus();
      return absl::InternalError(absl::StrFormat("the rules counted %d packets, and the tiers %d",
                                                 counted, carried.Total()));
    };
    RETURN_IF_ERROR(os::WaitUntilOk(balanced, kTimeout));

    PrintHeading("3. Wherever a packet ran, its rule counted it");
    PrintText("$ flowtier rule list");
    std::vector<Row> rows;
    for (const lab::RuleSummary& rule : rules)
      rows.push_back({rule.match, rule.actions, FormatCount(rule.packets)});
    PrintTable({{"match"}, {"actions"}, {"packets", Align::kRight}}, rows);
    PrintText(absl::StrFormat(
        "\nThat makes %s, exactly what the tiers carried. The daemon saw %s of them.",
        FormatCount(carried.Total()), FormatCount(carried.In("user"))));
    return absl::OkStatus();
  }

  const DemoOptions& options_;
  const lab::Namespace& switch_ns_;
  lab::Switch& switch_;
};

absl::Status CheckTools() {
  for (const auto& [program, package] : {std::pair("ip", "iproute2"), {"ethtool", "ethtool"}}) {
    if (os::FindProgram(program).ok()) continue;
    return absl::FailedPreconditionError(
        absl::StrFormat("the demo needs `%s`: run `sudo apt install %s`", program, package));
  }
  return absl::OkStatus();
}

absl::Status StartAndRun(const DemoOptions& options) {
  RETURN_IF_ERROR(CheckTools());
  if (!options.simulated_nic.empty()) return ShowAllTiers(options.simulated_nic);
  ASSIGN_OR_RETURN(const lab::Namespace switch_ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Switch sw, lab::Switch::Start(switch_ns, {.flags = {"--ahead-flows=0"}}));
  PrintHeading("flowtier: rules say what happens to packets, and the switch decides where");
  PrintText(
      "A daemon has started, and four hosts are about to join it, each in a network\n"
      "namespace of its own. Your machine's network is not touched. The demo calls\n"
      "the gRPC API, and shows the commands that would do the same.");
  return sw.WithLog(Demo(options, switch_ns, sw).Run());
}

}  // namespace
}  // namespace flowtier::demo

namespace flowtier {

absl::Status RunDemo(const DemoOptions& options) {
  RETURN_IF_ERROR(os::RunInterruptibly([&] { return demo::StartAndRun(options); }));
  demo::PrintHeading("Done. The daemon, the hosts and their files are gone.");
  return absl::OkStatus();
}

}  // namespace flowtier
