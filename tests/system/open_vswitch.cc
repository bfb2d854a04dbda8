#include "tests/system/open_vswitch.h"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/system/must.h"

namespace flowtier {
namespace {

// Its packet sockets have only the default buffer.
constexpr size_t kBurst = 40;

// A marker comes out of every port, behind the frames that went in before it.
constexpr uint32_t kMarker = 0xffffffff;
constexpr uint16_t kMarkerType = 0x88b6;
constexpr const char* kMarkerRule = "priority=65535,dl_type=0x88b6 actions=all,in_port\n";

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
  }
  ovs_ = Must(lab::OpenVswitch::Start(ns_, setup));
}

Outcome OpenVswitch::Run(const Scenario& scenario) {
  Must(ovs_->Run({"ovs-ofctl", "-OOpenFlow15", "--no-names", "--bundle", "add-flows", "br0", "-"},
                 absl::StrCat("delete\n", kMarkerRule, scenario.rules)));
  Outcome outcome;
  for (size_t i = 0; i < scenario.frames.size(); ++i) {
    hosts_[scenario.frames[i].port - 1].Send(scenario.frames[i].frame);
    if ((i + 1) % kBurst == 0 || i + 1 == scenario.frames.size()) Collect(outcome.outputs);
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
  const std::string dump =
      Must(ovs_->Run({"ovs-ofctl", "-OOpenFlow15", "--no-names", "dump-flows", "br0"}));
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
