// How long failover, a MAC move, `status` and a small write take while a large write runs.

#include <net/if.h>
#include <sys/ioctl.h>

#include <array>
#include <future>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/bench/controller/measures.h"
#include "tools/bench/controller/site.h"
#include "tools/bench/flows.h"

namespace flowtier::bench {
namespace {

constexpr std::array kDelays = {"Failover", "MAC move", "status", "One-rule write"};
using Delays = std::array<std::vector<double>, kDelays.size()>;

// Port 1 sends. A group prefers port 2 to port 3, and an address goes to and fro between 4 and 5.
class Probes {
 public:
  Probes(const Site& site, std::vector<lab::FrameSocket> hosts, Descriptor control)
      : site_(site), hosts_(std::move(hosts)), control_(std::move(control)) {}

  absl::Status TakeEach(Delays& delays) {
    const Frame to_group = BuildFrame({.dst_port = 1});
    RETURN_IF_ERROR(SetPreferredLink(true));
    RETURN_IF_ERROR(AwaitDelivery(to_group, 2));
    RETURN_IF_ERROR(AwaitDelivery(to_group, 2));
    RETURN_IF_ERROR(Time(delays[0], [&] {
      RETURN_IF_ERROR(SetPreferredLink(false));
      return AwaitDelivery(to_group, 3);
    }));
    const int place = 4 + ++count_ % 2;
    RETURN_IF_ERROR(Time(delays[1], [&] {
      RETURN_IF_ERROR(hosts_[place - 1].Send(
          BuildFrame({.eth_dst = "02:00:00:00:00:01", .eth_src = "02:00:00:00:00:02"})));
      return AwaitDelivery(BuildFrame({}), place);
    }));
    RETURN_IF_ERROR(Time(delays[2], [&] { return site_.Api().GetStatus().status(); }));
    return Time(delays[3], [&] {
      return PutRules(site_.Api(), "own", absl::StrCat("table=1,cookie=", count_, " actions=drop"),
                      "small");
    });
  }

 private:
  absl::Status SetPreferredLink(bool up) const {
    ifreq request = {};
    std::string("own2").copy(request.ifr_name, IFNAMSIZ - 1);
    request.ifr_flags = up ? IFF_UP : 0;
    return ioctl(control_.Get(), SIOCSIFFLAGS, &request) == 0 ? absl::OkStatus()
                                                              : SystemError("set a link");
  }

  absl::Status AwaitDelivery(const Frame& frame, int port) const {
    const lab::FrameSocket& to = hosts_[port - 1];
    for (int i = 0; i < 2; ++i) {  // The first may end at the error that its link's going has left.
      while (to.Receive(absl::ZeroDuration()).ok()) continue;
    }
    for (const absl::Time end = absl::Now() + absl::Minutes(1); absl::Now() < end;) {
      RETURN_IF_ERROR(hosts_[0].Send(frame));
      if (to.Receive(absl::ZeroDuration()).ok()) return absl::OkStatus();
      absl::SleepFor(absl::Microseconds(50));
    }
    return absl::DeadlineExceededError(absl::StrCat("nothing comes out of port ", port));
  }

  const Site& site_;
  std::vector<lab::FrameSocket> hosts_;
  Descriptor control_;
  int count_ = 0;
};

// It times the load.
absl::Status LoadAndDelete(const Site& site, const std::string& bridge, uint32_t rules,
                           std::vector<double>& times) {
  v1::WriteRequest request;
  request.set_owner("large");
  ASSIGN_OR_RETURN(RuleSpec rule, ParseRule("priority=5,ip,nw_src=10.0.0.0 actions=drop"));
  RETURN_IF_ERROR(Time(times, [&] {
    const auto make = [&](size_t index, v1::Update& update) {
      rule.match.value.ipv4_src = htonl(kFirstSource + index);
      EncodeRule(rule, *update.mutable_insert()->mutable_rule());
      update.mutable_insert()->mutable_rule()->set_bridge(bridge);
    };
    return site.Api().Write(request, rules, make).status();
  }));
  request.mutable_reconcile()->add_kinds(v1::ENTITY_KIND_RULE);
  return site.Api().Write(request).status();
}

absl::StatusOr<Probes> SetUpProbes(const Site& site) {
  ASSIGN_OR_RETURN(std::vector<lab::FrameSocket> hosts, site.AddHosts("own", 5));
  ASSIGN_OR_RETURN(
      const ResourceSpec group,
      ParseResource(
          ResourceKind::kGroup,
          "group_id=1,type=ff,bucket=watch_port:2,output:2,bucket=watch_port:3,output:3"));
  v1::WriteRequest request;
  *request.add_updates()->mutable_insert() = EncodeResource(group, "own");
  RETURN_IF_ERROR(site.Api().Write(request).status());
  RETURN_IF_ERROR(PutRules(site.Api(), "own",
                           "priority=9,udp,tp_dst=1 actions=group:1\npriority=0 actions=normal"));
  ASSIGN_OR_RETURN(Descriptor control, site.Far().Socket(AF_INET, SOCK_DGRAM));
  return Probes(site, std::move(hosts), std::move(control));
}

}  // namespace

absl::Status MeasureDelays(const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  ASSIGN_OR_RETURN(Probes probes, SetUpProbes(*site));
  RETURN_IF_ERROR(site->AddHosts("other", 2).status());
  for (const std::string bridge : {"other", "own"}) {
    Delays idle;
    Delays busy;
    std::vector<double> loads;
    for (int round = 0; round < sizes.rounds; ++round) {
      for (int i = 0; i < 20; ++i) RETURN_IF_ERROR(probes.TakeEach(idle));
      auto large = std::async(std::launch::async,
                              [&] { return LoadAndDelete(*site, bridge, sizes.rules, loads); });
      do {
        RETURN_IF_ERROR(probes.TakeEach(busy));
      } while (large.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready);
      RETURN_IF_ERROR(large.get());
    }
    std::cout << absl::StreamFormat(
        "Milliseconds, while %d rules are loaded into the %s bridge and deleted again.\n"
        "The load takes %s. Each is timed %d times meanwhile.\n\n%-16s%-24s%-24s%s\n",
        sizes.rules, bridge == "own" ? "same" : "other", Summary(loads), busy[0].size(), "", "Idle",
        "Meanwhile", "Ratio of medians");
    for (size_t i = 0; i < kDelays.size(); ++i) {
      std::cout << absl::StreamFormat("%-16s%-24s%-24s%.2f\n", kDelays[i], Summary(idle[i]),
                                      Summary(busy[i]), Median(busy[i]) / Median(idle[i]));
    }
    std::cout << "\n";
  }
  return absl::OkStatus();
}

}  // namespace flowtier::bench
