#include "tests/system/comparison/open_vswitch.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/system/harness/must.h"

namespace flowtier {
namespace {

// Its packet sockets have only the default buffer.
constexpr size_t kBurst = 40;

// A marker comes out of every port, behind the frames that went in before it.
constexpr uint32_t kMarker = 0xffffffff;
constexpr uint16_t kMarkerType = 0x88b6;
constexpr const char* kMarkerRule = "priority=65535,dl_type=0x88b6 actions=all,in_port\n";
constexpr const char* kMarkerEnd = "priority=65535,dl_type=0x88b6 actions=drop\n";

// Unless asked, its `normal` strips priority tags even where no port has VLAN settings.
std::string PriorityTagsSetting(int port, bool keep) {
  return absl::StrCat(" -- set Port p", port,
                      " other_config:priority-tags=", keep ? "if-nonzero" : "never");
}

}  // namespace

OpenVswitch::OpenVswitch() : ns_(Must(lab::Namespace::Create())) {
  // With no cached flows, each frame goes through the tables and is counted at once.
  std::string setup =
      "set Open_vSwitch . other_config:vlan-limit=2 other_config:flow-limit=0"
      " -- add-br br0 -- set Bridge br0 datapath_type=netdev fail_mode=secure";
  for (int number = 1; number <= kScenarioPorts; ++number) {
    hosts_.emplace_back(ns_, lab::VethOptions{.port = absl::StrCat("p", number)});
    absl::StrAppendFormat(
        &setup, " -- add-port br0 p%1$d -- set Interface p%1$d ofport_request=%1$d", number);
    absl::StrAppend(&setup, PriorityTagsSetting(number, true));
  }
  setup += " -- add-br br1 -- set Bridge br1 datapath_type=netdev fail_mode=secure";
  ovs_ = Must(lab::OpenVswitch::Start(ns_, setup));
  for (const char* bridge : {"br0", "br1"})
    Must(ovs_->Run({"ovs-ofctl", "set-frags", bridge, "nx-match"}));
}

std::string OpenVswitch::Control(const std::string& version, const std::string& command,
                                 const std::string& bridge) const {
  return Must(ovs_->Run({"ovs-ofctl", "-O" + version, "--no-names", command, bridge}));
}

void OpenVswitch::Prepare(const Scenario& scenario) {
  const bool patched = !scenario.second_rules.empty();
  if (patched != patched_ || scenario.vlans != vlans_) {
    std::string change = "ovs-vsctl";
    for (int port = 1; port <= kScenarioPorts; ++port) {
      absl::StrAppend(&change, " -- clear Port p", port, " tag trunks",
                      PriorityTagsSetting(port, scenario.vlans.empty()));
      if (scenario.vlans.contains(port))
        absl::StrAppend(&change, " -- set Port p", port, " ", scenario.vlans.at(port));
    }
    for (int n = 1; n <= 2 && patched != patched_; ++n) {
      const auto end = [&](const char* bridge, const char* name, const char* peer, int number) {
        return patched ? absl::StrCat(" -- add-port ", bridge, " ", name, n, " -- set Interface ",
                                      name, n, " type=patch options:peer=", peer, n,
                                      " ofport_request=", number)
                       : absl::StrCat(" -- del-port ", name, n);
      };
      absl::StrAppend(&change, end("br0", "near", "far", kScenarioPorts + n),
                      end("br1", "far", "near", n));
    }
    Must(ovs_->Run(absl::StrSplit(change, ' ')));
    patched_ = patched;
    vlans_ = scenario.vlans;
  }
  const auto load = [&](const char* command, const char* bridge, const std::string& text) {
    Must(ovs_->Run({"ovs-ofctl", "-OOpenFlow15", "--no-names", "--bundle", command, bridge, "-"},
                   text));
  };
  if (patched || scenario.dump_as != nullptr) {
    Control("OpenFlow15", "del-flows");  // It may crash if a group goes while a rule names it.
    Control("OpenFlow15", "del-groups");
    Control("OpenFlow15", "del-meters");
    if (!scenario.groups.empty()) load("add-groups", "br0", scenario.groups);
    if (!scenario.meters.empty())
      Must(ovs_->Run({"ovs-ofctl", "-OOpenFlow15", "add-meter", "br0", scenario.meters}));
  }
  load("add-flows", "br0", absl::StrCat("delete\n", kMarkerRule, scenario.rules));
  if (patched)
    load("add-flows", "br1", absl::StrCat("delete\n", kMarkerEnd, scenario.second_rules));
  if (scenario.dump_as == nullptr) return;
  for (const char* command : {"dpctl/flush-conntrack", "fdb/flush"})
    Must(ovs_->Run({"ovs-appctl", command}));
}

Outcome OpenVswitch::Run(const Scenario& scenario) {
  Prepare(scenario);
  Outcome outcome;
  if (scenario.dump_as != nullptr) {
    outcome.dumped_rules = Control(scenario.dump_as, "dump-flows");
    outcome.dumped_groups = Control("OpenFlow15", "dump-groups");
    outcome.dumped_meters = Control("OpenFlow15", "dump-meters");
  }
  const size_t burst = scenario.dump_as != nullptr ? 1 : kBurst;
  for (size_t i = 0; i < scenario.frames.size(); ++i) {
    hosts_[scenario.frames[i].port - 1].Send(scenario.frames[i].frame);
    if ((i + 1) % burst == 0 || i + 1 == scenario.frames.size()) Collect(outcome.outputs);
  }
  std::ranges::sort(outcome.outputs);
  outcome.counts = ReadCounts();
  return outcome;
}

void OpenVswitch::Collect(std::vector<PortFrame>& outputs) const {
  for (const Host& host : hosts_) host.Send(Numbered({.eth_type = kMarkerType}, kMarker));
  for (int port = 1; port <= kScenarioPorts; ++port) {
    for (int markers = 0; markers < kScenarioPorts;) {
      Frame frame = hosts_[port - 1].Receive();
      if (NumberOf(frame) == kMarker) {
        ++markers;
      } else {
        outputs.push_back({port, std::move(frame)});
      }
    }
  }
}

std::map<uint64_t, Counts> OpenVswitch::ReadCounts() const {
  std::map<uint64_t, Counts> by_cookie;
  std::string dump = Control("OpenFlow15", "dump-flows");
  if (patched_) dump += Control("OpenFlow15", "dump-flows", "br1");
  for (const absl::string_view line : absl::StrSplit(dump, '\n')) {
    uint64_t cookie = 0;
    Counts counts;
    const int fields =
        std::sscanf(std::string(line).c_str(),
                    " cookie=%" SCNx64 ", %*s %*s n_packets=%" SCNu64 ", n_bytes=%" SCNu64, &cookie,
                    &counts.packets, &counts.bytes);
    if (fields == 3 && cookie != 0) by_cookie[cookie] = counts;
  }
  return by_cookie;
}

}  // namespace flowtier
