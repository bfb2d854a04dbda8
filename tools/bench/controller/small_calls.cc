// Small calls: from many clients at once, and beside a long pipeline that has many flows.

#include <future>
#include <iostream>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/controller/measures.h"
#include "tools/bench/controller/site.h"
#include "tools/bench/flows.h"

namespace flowtier::bench {
namespace {

constexpr int kClients = 16;

absl::StatusOr<double> WritesPerSecond(const Site& site, int clients) {
  static std::atomic<int> cookie = 0;
  const absl::Time start = absl::Now();
  const auto write = [&](int client) -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const Client api, Client::Connect(site.Address()));
    int written = 0;
    for (; absl::Now() < start + absl::Seconds(1); ++written) {
      RETURN_IF_ERROR(
          PutRules(api, "own",
                   absl::StrFormat("cookie=%d,ip,nw_src=%s actions=drop", ++cookie, Source(client)),
                   absl::StrCat(client)));
    }
    return written;
  };
  std::vector<std::future<absl::StatusOr<int>>> running;
  running.reserve(clients);
  for (int client = 0; client < clients; ++client)
    running.push_back(std::async(std::launch::async, write, client));
  double total = 0;
  for (auto& client : running) {
    ASSIGN_OR_RETURN(const int written, client.get());
    total += written;
  }
  return total / absl::ToDoubleSeconds(absl::Now() - start);
}

// As OVN's. The first tables put the network and both logical ports in registers, and the rest
// match on those alone.
constexpr int kTables = 40;
constexpr size_t kRules = 100'000;
constexpr int kNetworks = 20;
constexpr int kPortsEach = 50;  // Each sends to all of its network.
constexpr int kLogicalPorts = kNetworks * kPortsEach;

std::string PortRule(int table, int port, int flag) {
  return absl::StrFormat(
      "table=%d,priority=9,metadata=%d,reg%d=%d actions=load:1->reg0[%d],resubmit(,%d)\n", table,
      1 + port / kPortsEach, 14 + table % 2, 1 + port % kPortsEach, flag, table + 1);
}

std::string LongPipeline(size_t rules) {
  std::string text = absl::StrCat("table=", kTables - 1, " actions=output:2\n");
  for (int port = 0; port < kLogicalPorts; ++port) {
    absl::StrAppendFormat(
        &text, "ip,nw_src=%s actions=load:%d->OXM_OF_METADATA[],load:%d->reg14[],resubmit(,1)\n",
        Source(port), 1 + port / kPortsEach, 1 + port % kPortsEach);
    absl::StrAppendFormat(
        &text, "table=1,metadata=%d,ip,nw_dst=%s actions=load:%d->reg15[],resubmit(,2)\n",
        1 + port / kPortsEach, Source(port), 1 + port % kPortsEach);
    for (int table = 2; table < kTables - 1; ++table) text += PortRule(table, port, table % 4);
  }
  // The rest are for networks that have no traffic.
  for (size_t count = 1 + (kTables - 1) * kLogicalPorts, i = 0; count < rules; ++count, ++i)
    text += PortRule(2 + i % (kTables - 3), kLogicalPorts + i / (kTables - 3), 0);
  return text;
}

// Returns how many flows there are afterwards.
absl::StatusOr<uint64_t> SendEachFlowsPacket(const Site& site,
                                             const std::vector<lab::FrameSocket>& hosts) {
  for (int port = 0; port < kLogicalPorts; ++port) {
    for (int peer = 0; peer < kPortsEach; ++peer)
      RETURN_IF_ERROR(hosts[0].Send(
          BuildFrame({.src = Source(port), .dst = Source(port / kPortsEach * kPortsEach + peer)})));
    for (int peer = 0; peer < kPortsEach; ++peer) RETURN_IF_ERROR(hosts[1].Receive().status());
  }
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, site.Api().GetStatus());
  uint64_t flows = 0;
  for (const v1::TierStatus& tier : status.tiers()) flows += tier.flows();
  return flows;
}

}  // namespace

absl::Status MeasureClients(const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  RETURN_IF_ERROR(site->AddHosts("own", 2).status());
  std::vector<double> one;
  std::vector<double> many;
  for (int round = 0; round < sizes.rounds; ++round) {
    ASSIGN_OR_RETURN(one.emplace_back(), WritesPerSecond(*site, 1));
    ASSIGN_OR_RETURN(many.emplace_back(), WritesPerSecond(*site, kClients));
  }
  std::cout << absl::StreamFormat(
      "One-rule writes a second: %s from one client and %s from %d, which is %s times as many.\n",
      Summary(one), Summary(many), kClients, Summary(Ratios(many, one)));
  return absl::OkStatus();
}

absl::Status MeasurePipeline(const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  ASSIGN_OR_RETURN(const std::vector<lab::FrameSocket> hosts, site->AddHosts("own", 2));
  RETURN_IF_ERROR(PutRules(site->Api(), "own", LongPipeline(kRules)));
  std::mt19937 random(1);
  std::vector<double> times;
  uint64_t flows = 0;
  for (int round = 0; round < sizes.rounds; ++round) {
    ASSIGN_OR_RETURN(flows, SendEachFlowsPacket(*site, hosts));
    for (int i = 0; i < 20; ++i) {
      const int table = 2 + random() % (kTables - 3);
      const std::string rule = PortRule(table, random() % kLogicalPorts, 4 + i);
      RETURN_IF_ERROR(Time(times, [&] { return PutRules(site->Api(), "own", rule); }));
    }
  }
  ASSIGN_OR_RETURN(const v1::GetStatusResponse status, site->Api().GetStatus());
  std::cout << absl::StreamFormat(
      "One rule of %d in %d tables is changed in %s ms. Of %d flows, %d use it and %.0f are "
      "translated again.\n",
      status.rules(), kTables, Summary(times), flows, kPortsEach,
      static_cast<double>(status.revalidations()) / times.size());
  return absl::OkStatus();
}

absl::Status MeasureLists(const Sizes& sizes) {
  constexpr int kListed = 100;
  const auto list = [](const Site& site, std::vector<double>& medians) {
    v1::ListPortsRequest request;
    request.mutable_selector()->set_bridge("listed");
    std::vector<double> times;
    for (int i = 0; i < 50; ++i)
      RETURN_IF_ERROR(Time(times, [&] { return site.Api().ListPorts(request).status(); }));
    medians.push_back(Median(times));
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> empty, Site::Start());
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> full, Site::Start());
  RETURN_IF_ERROR(empty->AddHosts("listed", kListed).status());
  RETURN_IF_ERROR(full->AddHosts("listed", kListed).status());
  ASSIGN_OR_RETURN(const std::vector<lab::FrameSocket> hosts, full->AddHosts("own", 2));
  RETURN_IF_ERROR(PutRules(full->Api(), "own", LongPipeline(kRules)));
  std::vector<double> alone;
  std::vector<double> beside;
  uint64_t flows = 0;
  for (int round = 0; round < sizes.rounds; ++round) {
    ASSIGN_OR_RETURN(flows, SendEachFlowsPacket(*full, hosts));
    RETURN_IF_ERROR(list(*empty, alone));
    RETURN_IF_ERROR(list(*full, beside));
  }
  std::cout << absl::StreamFormat(
      "Beside another bridge's %d flows, %d ports are listed with their counters in %s ms, which "
      "is %s of the time without.\n",
      flows, kListed, Summary(beside), Summary(Ratios(beside, alone)));
  return absl::OkStatus();
}

}  // namespace flowtier::bench
