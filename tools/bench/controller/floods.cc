// What a broadcast to a hundred ports costs, and what it does to another bridge's first packets.

#include <linux/if_ether.h>

#include <array>
#include <atomic>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/controller/measures.h"
#include "tools/bench/controller/site.h"

namespace flowtier::bench {
namespace {

constexpr int kFloodedPorts = 100;
constexpr int kBroadcastsPerSecond = 20'000;

// Of a protocol that the hosts do not have. With ARP their work, which is done on the sender's
// processor, would nearly double a broadcast's cost.
Frame Broadcast() {
  return BuildFrame({.eth_dst = "ff:ff:ff:ff:ff:ff", .eth_type = ETH_P_802_EX1});
}

// A veth does all the work within the call that sends.
absl::Status SendBroadcasts(const lab::FrameSocket& from, int count) {
  const Frame frame = Broadcast();
  for (int i = 0; i < count; ++i) RETURN_IF_ERROR(from.Send(frame));
  return absl::OkStatus();
}

// Each has a source address that is yet to be learned. Returns the median.
absl::StatusOr<double> TimeFirstPackets(const std::vector<lab::FrameSocket>& hosts) {
  static int sent = 0;
  std::vector<double> times;
  for (int i = 0; i < 100; ++i, ++sent) {
    const Frame frame = BuildFrame(
        {.eth_src = absl::StrFormat("02:00:00:01:%02x:%02x", sent >> 8 & 0xff, sent & 0xff)});
    RETURN_IF_ERROR(Time(times, [&] {
      RETURN_IF_ERROR(hosts[0].Send(frame));
      return hosts[1].Receive().status();
    }));
    absl::SleepFor(absl::Milliseconds(2));
  }
  return Median(times);
}

absl::Status MeasureBystander(const Sizes& sizes, const lab::FrameSocket& noisy,
                              const std::vector<lab::FrameSocket>& hosts) {
  std::vector<double> quiet;
  std::vector<double> beside;
  std::vector<double> rates;
  for (int round = 0; round < sizes.rounds; ++round) {
    ASSIGN_OR_RETURN(quiet.emplace_back(), TimeFirstPackets(hosts));
    const absl::Time start = absl::Now();
    std::atomic<int> sent = 0;
    const auto send = [&](const std::stop_token& stop) {
      constexpr int kBurst = 10;
      while (!stop.stop_requested() && SendBroadcasts(noisy, kBurst).ok())
        absl::SleepFor(start + absl::Seconds(sent += kBurst) / kBroadcastsPerSecond - absl::Now());
    };
    // The kernel floods on the sender's processor, and one may not manage the rate.
    std::array<std::jthread, 2> senders = {std::jthread(send), std::jthread(send)};
    absl::SleepFor(absl::Milliseconds(300));
    ASSIGN_OR_RETURN(beside.emplace_back(), TimeFirstPackets(hosts));
    rates.push_back(sent / absl::ToDoubleSeconds(absl::Now() - start));
    senders = {};
    absl::SleepFor(absl::Seconds(4));  // For a worker to finish with what is waiting.
  }
  std::cout << absl::StreamFormat(
      "  %s ms when quiet, and %s beside %.0f broadcasts a second: %s times as long\n",
      Summary(quiet), Summary(beside), Median(rates), Summary(Ratios(beside, quiet)));
  return absl::OkStatus();
}

absl::StatusOr<lab::FrameSocket> SetUpLinuxBridge(const Site& site) {
  ASSIGN_OR_RETURN(const Site::Names names, site.AddVeths("linux", kFloodedPorts + 1));
  std::vector<std::string> commands = {"link add linux type bridge mcast_snooping 0",
                                       "link set linux up"};
  for (const std::string& name : names)
    commands.push_back(absl::StrCat("link set ", name, " master linux"));
  RETURN_IF_ERROR(site.Near().Ip(commands));
  return lab::FrameSocket::Open(site.Far(), names[0]);
}

}  // namespace

absl::Status MeasureFloods(const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  ASSIGN_OR_RETURN(const Site::Names names, site->AddVeths("wide", kFloodedPorts + 1));
  RETURN_IF_ERROR(site->AddBridge("wide", names));
  ASSIGN_OR_RETURN(const lab::FrameSocket to_flowtier,
                   lab::FrameSocket::Open(site->Far(), names[0]));
  ASSIGN_OR_RETURN(const lab::FrameSocket to_linux, SetUpLinuxBridge(*site));
  ASSIGN_OR_RETURN(const std::vector<lab::FrameSocket> bystanders, site->AddHosts("narrow", 2));
  for (const char* bridge : {"wide", "narrow"})
    RETURN_IF_ERROR(PutRules(site->Api(), bridge, "actions=normal"));
  RETURN_IF_ERROR(SendBroadcasts(to_flowtier, 1));
  absl::SleepFor(absl::Milliseconds(200));

  std::vector<double> flowtier;
  std::vector<double> bridge;
  for (int round = 0; round < 4 * sizes.rounds; ++round) {
    // So milliseconds are microseconds a frame.
    RETURN_IF_ERROR(Time(flowtier, [&] { return SendBroadcasts(to_flowtier, 1000); }));
    RETURN_IF_ERROR(Time(bridge, [&] { return SendBroadcasts(to_linux, 1000); }));
  }
  std::cout << absl::StreamFormat(
      "A broadcast to %d ports takes %s microseconds, which is %s of the Linux bridge's time.\n",
      kFloodedPorts, Summary(flowtier), Summary(Ratios(flowtier, bridge)));
  std::cout << "Another bridge's first packets, with the flood in the kernel:\n";
  RETURN_IF_ERROR(MeasureBystander(sizes, to_flowtier, bystanders));
  std::cout << "With the flood pinned to user:\n";
  RETURN_IF_ERROR(PutRules(site->Api(), "wide", "pin=user actions=normal"));
  return MeasureBystander(sizes, to_flowtier, bystanders);
}

}  // namespace flowtier::bench
