#include "tools/demo/all_tiers.h"

#include <algorithm>
#include <array>
#include <deque>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/device_loan.h"
#include "tests/lab/namespace.h"
#include "tests/lab/ping.h"
#include "tests/lab/switch.h"
#include "tests/lab/veth.h"
#include "tools/demo/console.h"
#include "tools/os/interrupt.h"
#include "tools/os/wait.h"

namespace flowtier::demo {
namespace {

// Fails unless the device belongs to the simulated NIC and is unused. Changes nothing.
absl::Status CheckBorrowable(const std::string& device) {
  absl::Status unused = lab::CheckUnused(device);
  ASSIGN_OR_RETURN(const os::CommandResult info, os::RunCommand({"ethtool", "-i", device}));
  if (absl::IsNotFound(unused) || info.out.starts_with("driver: flowtier_simnic\n")) return unused;
  return absl::FailedPreconditionError(
      device + " is not part of the simulated NIC: run `./dev demo --all-tiers`");
}

constexpr int kPings = 20;
constexpr uint64_t kPacketsPerPair = uint64_t{2} * kPings;
constexpr absl::Duration kGuestTimeout = absl::Seconds(10);

// Two hosts that ping, and the tier in which their flows should end up.
struct Pair {
  std::string tier;
  const char* why;
  std::array<std::string, 2> ports;
  std::array<std::string, 2> far_ends;  // Only for ports of the NIC.
  lab::Hook hook = lab::Hook::kAuto;
  const char* rule_prefix = "";
  const char* action_prefix = "";
  const char* filters = nullptr;  // Where `tc filter show` finds its flows, if it does.

  std::array<std::string, 2> addresses;
  const lab::Namespace* client = nullptr;
};

std::vector<Pair> MakePairs(const std::vector<std::string>& nic) {
  return {{.tier = "hw",
           .why = "two ports of the simulated NIC",
           .ports = {nic[0], nic[2]},
           .far_ends = {nic[1], nic[3]},
           .filters = "chain 0 prio 9"},
          {.tier = "xdp",
           .why = "veths at the XDP hook",
           .ports = {"alice", "bob"},
           .hook = lab::Hook::kXdp},
          {.tier = "tc-bpf", .why = "veths as containers have them", .ports = {"carol", "dave"}},
          {.tier = "tc",
           .why = "veths whose rules ask for flower",
           .ports = {"erin", "frank"},
           .rule_prefix = "pin=tc,",
           .filters = "chain 247 prio 1"},
          {.tier = "user",
           .why = "veths whose rules copy each packet to a controller",
           .ports = {"grace", "heidi"},
           .action_prefix = "controller,"}};
}

bool IsPingFrom(const lab::FlowSummary& flow, const std::string& port) {
  return flow.in_port == port && !absl::StrContains(flow.match, "arp");
}

class AllTiers {
 public:
  AllTiers(const std::vector<std::string>& nic, const lab::Namespace& switch_ns, lab::Switch& sw)
      : pairs_(MakePairs(nic)), switch_ns_(switch_ns), switch_(sw) {}

  // The daemon must let go of the NIC's ports before they go back.
  ~AllTiers() { switch_.Teardown().IgnoreError(); }

  absl::Status Run() {
    PrintHeading("1. Five pairs of hosts");
    for (Pair& pair : pairs_) RETURN_IF_ERROR(Connect(pair));
    RETURN_IF_ERROR(ShowTraffic());
    RETURN_IF_ERROR(ShowFlows());
    PrintHeading("4. The kernel's own view of the `hw` and `tc` flows");
    for (const Pair& pair : pairs_) {
      if (pair.filters != nullptr) RETURN_IF_ERROR(ShowFilters(pair));
    }
    return switch_.Teardown();
  }

 private:
  absl::Status Connect(Pair& pair) {
    PrintText(absl::StrFormat("%s# For `%s`: %s", hosts_.empty() ? "" : "\n", pair.tier, pair.why));
    for (const int side : {0, 1}) RETURN_IF_ERROR(AddHost(pair, side));
    RETURN_IF_ERROR(loan_.AwaitCarriers());
    for (const std::string& port : pair.ports) {
      PrintText(absl::StrCat("$ flowtier port add ", port,
                             pair.hook == lab::Hook::kXdp ? " --hook xdp" : ""));
      RETURN_IF_ERROR(switch_.AddPort(port, pair.hook));
    }
    for (const int side : {0, 1}) {
      const std::string rule =
          absl::StrFormat("%sin_port=%s actions=%soutput:%s", pair.rule_prefix, pair.ports[side],
                          pair.action_prefix, pair.ports[1 - side]);
      PrintText(absl::StrCat("$ flowtier rule add '", rule, "'"));
      RETURN_IF_ERROR(switch_.LoadRules(rule));
    }
    return absl::OkStatus();
  }

  absl::Status AddHost(Pair& pair, int side) {
    RETURN_IF_ERROR(os::CheckInterrupt());
    ASSIGN_OR_RETURN(lab::Namespace created, lab::Namespace::Create());
    const lab::Namespace& host = hosts_.emplace_back(std::move(created));
    if (side == 0) pair.client = &host;
    pair.addresses[side] = absl::StrCat("10.0.0.", hosts_.size());
    const std::string address = pair.addresses[side] + "/24";
    const std::string& far_end = pair.far_ends[side];
    if (far_end.empty()) {
      return lab::AddVeth(switch_ns_, host,
                          {.port = pair.ports[side],
                           .addresses = {address},
                           .offloads = pair.hook == lab::Hook::kXdp ? lab::Offloads::kForXdp
                                                                    : lab::Offloads::kDefault});
    }
    RETURN_IF_ERROR(loan_.Borrow(pair.ports[side], switch_ns_));
    RETURN_IF_ERROR(loan_.Borrow(far_end, host));
    return host.Ip({absl::StrCat("address add ", address, " dev ", far_end)});
  }

  static absl::Status Ping(const Pair& pair, int count) {
    RETURN_IF_ERROR(os::CheckInterrupt());
    return WithContext(
        lab::Ping(*pair.client, pair.addresses[1], {.count = count, .timeout = kGuestTimeout})
            .status(),
        "ping from " + pair.ports[0]);
  }

  // Flower filters are installed in the background, while a slower tier runs the flow.
  absl::Status CheckPlaced(const Pair& pair) {
    ASSIGN_OR_RETURN(const std::vector<lab::FlowSummary> flows, switch_.Flows());
    for (const std::string& port : pair.ports) {
      const auto flow =
          std::ranges::find_if(flows, [&](const auto& any) { return IsPingFrom(any, port); });
      if (flow == flows.end()) return absl::InternalError("the ping left no flow from " + port);
      if (flow->tier == pair.tier) continue;
      return absl::InternalError(absl::StrFormat("the flow from %s is in `%s`, not `%s`: %s", port,
                                                 flow->tier, pair.tier, flow->refusals));
    }
    return absl::OkStatus();
  }

  // Returns what each tier carried meanwhile.
  absl::StatusOr<lab::TierPackets> PingInTier(const Pair& pair) {
    RETURN_IF_ERROR(Ping(pair, 1));
    RETURN_IF_ERROR(os::WaitUntilOk([&] { return CheckPlaced(pair); }, kGuestTimeout / 2));
    ASSIGN_OR_RETURN(const lab::TierPackets before, switch_.Packets());
    RETURN_IF_ERROR(Ping(pair, kPings));
    lab::TierPackets carried;
    // A NIC's counters may lag.
    const auto counted = [&]() -> absl::Status {
      ASSIGN_OR_RETURN(const lab::TierPackets after, switch_.Packets());
      carried = after - before;
      if (carried.In(pair.tier) >= kPacketsPerPair) return absl::OkStatus();
      return absl::InternalError(absl::StrFormat("`%s` carried %d of %d packets: %s", pair.tier,
                                                 carried.In(pair.tier), kPacketsPerPair,
                                                 carried.FormatShares()));
    };
    RETURN_IF_ERROR(os::WaitUntilOk(counted, kGuestTimeout));
    return carried;
  }

  absl::Status ShowTraffic() {
    PrintHeading("2. Each pair's packets run in another tier");
    PrintText(absl::StrFormat(
        "One ping makes a pair's flows. These are the packets of %d more, with any ARP,\n"
        "as `flowtier status` counts them.",
        kPings));
    std::vector<Column> columns = {{.title = "pings", .width = 16}};
    for (const Pair& pair : pairs_) columns.push_back({"in " + pair.tier, Align::kRight});
    PrintTitles(columns);
    for (const Pair& pair : pairs_) {
      ASSIGN_OR_RETURN(const lab::TierPackets carried, PingInTier(pair));
      Row row = {absl::StrCat(pair.ports[0], " to ", pair.ports[1])};
      for (const Pair& other : pairs_) row.push_back(FormatCount(carried.In(other.tier)));
      PrintRow(columns, row);
    }
    return absl::OkStatus();
  }

  absl::Status ShowFlows() {
    ASSIGN_OR_RETURN(const std::vector<lab::FlowSummary> flows, switch_.Flows());
    PrintHeading("3. Every flow says why no faster tier runs it");
    PrintText("$ flowtier flow list    # Only the echo requests' flows are shown.\n");
    for (const Pair& pair : pairs_) {
      for (const lab::FlowSummary& flow : flows) {
        if (!IsPingFrom(flow, pair.ports[0])) continue;
        PrintText(absl::StrFormat("tier=%s, port=%s, n_packets=%d, n_bytes=%d, %s actions=%s",
                                  flow.tier, flow.in_port, flow.packets, flow.bytes, flow.match,
                                  flow.actions));
        for (const absl::string_view why : absl::StrSplit(flow.refusals, "; ", absl::SkipEmpty())) {
          PrintText(absl::StrCat("    not in ", why));
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status ShowFilters(const Pair& pair) {
    const std::string command =
        absl::StrFormat("tc -s filter show dev %s ingress %s", pair.ports[0], pair.filters);
    ASSIGN_OR_RETURN(const std::string filters, switch_ns_.Output(absl::StrSplit(command, ' ')));
    PrintText("$ " + command);
    for (const absl::string_view line : absl::StrSplit(filters, '\n', absl::SkipWhitespace())) {
      PrintText(absl::StrReplaceAll(absl::StripTrailingAsciiWhitespace(line), {{"\t", "    "}}));
    }
    PrintText("");
    if (absl::StrContains(filters, "Redirect to device " + pair.ports[1])) return absl::OkStatus();
    return absl::InternalError(absl::StrCat("tc shows no filter for the flow in ", pair.tier));
  }

  std::vector<Pair> pairs_;
  const lab::Namespace& switch_ns_;
  lab::Switch& switch_;
  std::deque<lab::Namespace> hosts_;
  lab::DeviceLoan loan_;  // After `hosts_`, which must outlive it.
};

}  // namespace

absl::Status ShowAllTiers(const std::vector<std::string>& nic) {
  if (nic.size() != 4 || std::set(nic.begin(), nic.end()).size() != nic.size()) {
    return absl::InvalidArgumentError(
        "--simulated-nic takes four different devices, such as nic1,nic1far,nic2,nic2far");
  }
  for (const std::string& device : nic) RETURN_IF_ERROR(CheckBorrowable(device));
  ASSIGN_OR_RETURN(const lab::Namespace switch_ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Switch sw, lab::Switch::Start(switch_ns, {.flags = {"--ahead-flows=0"}}));
  PrintHeading("flowtier: one switch, five tiers");
  PrintText(
      "`hw` runs on a simulated NIC here: a kernel module that takes flower rules through\n"
      "the kernel's offload callbacks. That shows where packets go, and nothing about\n"
      "speed. The demo calls the gRPC API, and shows the commands that would do the same.");
  return sw.WithLog(AllTiers(nic, switch_ns, sw).Run());
}

}  // namespace flowtier::demo
