#include "tools/bench/tcp_rate.h"

#include <memory>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/status_macros.h"
#include "tools/bench/flowtier_subject.h"
#include "tools/lab/namespace.h"
#include "tools/lab/switch.h"
#include "tools/lab/tcp.h"
#include "tools/lab/veth.h"

namespace flowtier::bench {
namespace {

constexpr const char* kSenderAddress = "10.0.0.1";
constexpr const char* kReceiverAddress = "10.0.0.2";

// Two hosts, on the ports "sender" and "receiver" of a switch that is yet to be made.
struct Network {
  lab::Namespace switch_ns;
  lab::Namespace sender;
  lab::Namespace receiver;
};

absl::StatusOr<lab::Namespace> AddHost(const lab::Namespace& switch_ns, const std::string& port,
                                       const std::string& address) {
  ASSIGN_OR_RETURN(lab::Namespace host, lab::Namespace::Create());
  RETURN_IF_ERROR(lab::AddVeth(switch_ns, host, {.port = port, .addresses = {address + "/24"}}));
  return host;
}

// On the heap, because a daemon points at its namespace.
absl::StatusOr<std::unique_ptr<Network>> BuildNetwork() {
  ASSIGN_OR_RETURN(lab::Namespace switch_ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Namespace sender, AddHost(switch_ns, "sender", kSenderAddress));
  ASSIGN_OR_RETURN(lab::Namespace receiver, AddHost(switch_ns, "receiver", kReceiverAddress));
  return std::make_unique<Network>(
      Network{std::move(switch_ns), std::move(sender), std::move(receiver)});
}

class TcpSubject : public Subject {
 public:
  TcpSubject(std::unique_ptr<Network> network, const TcpRateOptions& options)
      : network_(std::move(network)),
        options_{.sender_cpu = options.sender_cpu, .receiver_cpu = options.receiver_cpu} {}

  absl::StatusOr<Sample> Measure(absl::Duration duration) override {
    ASSIGN_OR_RETURN(
        const lab::TcpResult result,
        lab::StreamTcp(network_->sender, network_->receiver, kReceiverAddress, duration, options_));
    return Sample{.rate = result.gigabits_per_second(), .lost = result.retransmits};
  }

 private:
  std::unique_ptr<Network> network_;
  lab::TcpOptions options_;
};

absl::StatusOr<Entrant> LinuxBridge(const TcpRateOptions& options) {
  ASSIGN_OR_RETURN(auto network, BuildNetwork());
  const lab::Namespace& ns = network->switch_ns;
  RETURN_IF_ERROR(ns.Ip({"link add br0 up type bridge", "link set sender master br0",
                         "link set receiver master br0"}));
  // Where br_netfilter is loaded, every bridged packet would also pass the IP firewall's hooks.
  for (const char* tables : {"iptables", "ip6tables", "arptables"}) {
    const absl::Status status = ns.SetSysctl(absl::StrCat("bridge/bridge-nf-call-", tables), "0");
    if (!absl::IsNotFound(status)) RETURN_IF_ERROR(status);
  }
  return Entrant{"Linux bridge", std::make_unique<TcpSubject>(std::move(network), options)};
}

absl::StatusOr<Entrant> Flowtier(const TcpRateOptions& options) {
  ASSIGN_OR_RETURN(auto network, BuildNetwork());
  ASSIGN_OR_RETURN(lab::Switch sw, lab::Switch::Start(network->switch_ns));
  for (const char* port : {"sender", "receiver"}) {
    RETURN_IF_ERROR(sw.AddPort(port, lab::Hook::kAuto));
  }
  RETURN_IF_ERROR(
      sw.LoadRules("in_port=sender actions=output:receiver\n"
                   "in_port=receiver actions=output:sender\n"));
  return Entrant{"flowtier",
                 std::make_unique<FlowtierSubject>(
                     std::make_unique<TcpSubject>(std::move(network), options), std::move(sw))};
}

}  // namespace

absl::StatusOr<Comparison> PrepareTcpRate(const TcpRateOptions& options) {
  Comparison comparison = {
      .title = absl::StrFormat("One TCP stream between default veths, from processor %d to %d",
                               options.sender_cpu, options.receiver_cpu),
      .rate_unit = "Gbit/s",
      .loss_unit = "retransmits"};
  ASSIGN_OR_RETURN(comparison.entrants.emplace_back(), LinuxBridge(options));
  ASSIGN_OR_RETURN(comparison.entrants.emplace_back(), Flowtier(options));
  return comparison;
}

}  // namespace flowtier::bench
