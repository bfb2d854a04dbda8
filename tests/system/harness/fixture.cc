#include "tests/system/harness/fixture.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <iostream>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "tests/system/harness/simulated_nic.h"
#include "tests/system/harness/wires.h"
#include "tools/os/wait.h"

namespace flowtier {
namespace {

// Few enough that no ring on the way overflows.
constexpr size_t kBurst = 64;

bool IsOnWire(int number) { return number <= std::ssize(WireKinds()); }

std::string NameOf(v1::Tier tier) { return TierName(static_cast<TierKind>(tier)); }

lab::TierPackets PacketsIn(const v1::GetStatusResponse& status) {
  lab::TierPackets packets;
  for (const v1::TierStatus& tier : status.tiers()) packets.by_tier[tier.name()] = tier.packets();
  return packets;
}

}  // namespace

void PrintTo(const Placement& placement, std::ostream* out) { *out << placement.name; }

void PrintTo(const Counts& counts, std::ostream* out) {
  *out << counts.packets << " packets of " << counts.bytes << " bytes";
}

std::string TierOf(const v1::Flow& flow) { return NameOf(flow.tier()); }

std::string RefusalOf(const v1::Flow& flow, const std::string& tier) {
  for (const v1::Refusal& refusal : flow.refusals()) {
    if (NameOf(refusal.tier()) == tier) return refusal.reason();
  }
  return "";
}

void SwitchTest::SetUp() {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
}

void SwitchTest::TearDown() { Release(); }

void SwitchTest::Start(const Placement& placement, const Flags& more_flags) {
  Release();
  if (placement.needs_flower && !HasSimulatedNic()) GTEST_SKIP() << "needs `./dev vm --nic`";
  Flags flags = more_flags;
  if (!placement.tiers.empty()) flags.push_back("--tiers=" + absl::StrJoin(placement.tiers, ","));
  if (!placement.ahead) flags.emplace_back("--ahead-flows=0");
  testbed_ = Testbed::Borrow(flags);
  placement_ = placement;
  at_start_ = Must(api().GetStatus());
}

void SwitchTest::Release() {
  std::unique_ptr<Testbed> testbed = std::move(testbed_);
  const std::vector<const Host*> hosts = std::exchange(hosts_, {});
  const std::list<Host> nic_hosts = std::exchange(nic_hosts_, {});
  if (testbed == nullptr) return;
  if (HasFailure()) std::cout << "The daemon's log:\n" << testbed->daemon().Log();
  if (std::exchange(daemon_spoilt_, false) || HasFailure()) {
    testbed->daemon().Stop(SIGKILL).IgnoreError();
    // Linux hangs on unbinding a virtio-net that has queues for XDP.
    for (int number = 1; number <= std::ssize(hosts) && IsOnWire(number); ++number) {
      testbed->ns().Ip({"link set " + hosts[number - 1]->port() + " xdp off"}).IgnoreError();
    }
    return;
  }
  if (std::exchange(devices_changed_, false)) {
    for (const Host* changed : hosts) {
      if (absl::StartsWith(changed->port(), "p")) testbed->Discard(*changed);
    }
  }
  Testbed::GiveBack(std::move(testbed));
}

v1::Hook SwitchTest::HookOf(int number) const {
  return placement_.hooks[(number - 1) % placement_.hooks.size()];
}

const Host& SwitchTest::PlugHost(const HostOptions& options) {
  const int number = static_cast<int>(hosts_.size()) + 1;
  if (number <= placement_.nic_ports) {
    if (number == 1) ResetNic(switch_ns());
    const std::string port = absl::StrCat("nic", number);
    return *hosts_.emplace_back(&nic_hosts_.emplace_back(switch_ns(), port, port + "far"));
  }
  if (IsOnWire(number)) {
    return *hosts_.emplace_back(&nic_hosts_.emplace_back(
        PlugWire(switch_ns(), {.number = number, .ip = options.ip, .mtu = options.mtu})));
  }
  lab::Offloads suitable = lab::Offloads::kDefault;
  if (options.hook.value_or(HookOf(number)) == v1::HOOK_XDP) {
    suitable = options.ip ? lab::Offloads::kForXdp : lab::Offloads::kForXdpUnmerged;
  }
  return *hosts_.emplace_back(&testbed_->GetHost({.number = number,
                                                  .offloads = options.offloads.value_or(suitable),
                                                  .ip = options.ip,
                                                  .mtu = options.mtu,
                                                  .queues = options.queues}));
}

void SwitchTest::AddHosts(int count, const HostOptions& options) {
  for (int i = 0; i < count; ++i) {
    const std::string& device = PlugHost(options).port();
    const int number = static_cast<int>(hosts_.size());
    AddPort(device, {.number = static_cast<uint32_t>(number),
                     .hook = options.hook.value_or(HookOf(number)),
                     .fail_mode = options.fail_mode,
                     .zero_copy = placement_.zero_copy});
  }
  if (IsOnWire(1)) AwaitLinks();
}

v1::PortStatus SwitchTest::AddPort(const std::string& device, const PortOptions& options) {
  return Write(Batch({Insert(PortOf(device, options))})).ports().at(0).status();
}

void SwitchTest::SetVlans(int number, const std::string& setting) const {
  v1::Entity entity = PortOf(host(number).port(),
                             {.number = static_cast<uint32_t>(number), .hook = HookOf(number)});
  const std::vector<std::string> words = absl::StrSplit(setting, absl::ByAnyChar("=,"));
  for (size_t i = 1; i < words.size(); ++i) {
    words[0] == "tag" ? entity.mutable_port()->set_tag(std::stoi(words[i]))
                      : entity.mutable_port()->add_trunks(std::stoi(words[i]));
  }
  Write(Batch({Upsert(entity)}));
}

void SwitchTest::Ip(const lab::Namespace& ns, const std::vector<std::string>& commands) {
  devices_changed_ = true;
  Must(ns.Ip(commands));
}

void SwitchTest::Ethtool(const lab::Namespace& ns, const std::string& arguments) {
  devices_changed_ = true;
  Must(ns.Output(absl::StrSplit("ethtool " + arguments, ' ')));
}

std::string SwitchTest::Tc(const std::string& arguments) const {
  return Must(switch_ns().Output(absl::StrSplit("tc " + arguments, ' ')));
}

void SwitchTest::AwaitLinks() const {
  for (const Host* each : hosts_) {
    AwaitCarrier(switch_ns(), each->port());
    Eventually(each->port() + " is up", [&] { return StatusOf(each->port()).up(); });
  }
}

void SwitchTest::AwaitPlacement() const {
  const auto pending = [](const v1::Refusal& refusal) {
    return refusal.reason() == "it is being installed";
  };
  Eventually("every flow is placed", [&] {
    return std::ranges::none_of(Flows(), [&](const v1::Flow& flow) {
      return std::ranges::any_of(flow.refusals(), pending);
    });
  });
}

v1::WriteResponse SwitchTest::Write(const v1::WriteRequest& request, Caller caller) const {
  return Must(api().Write(request), caller);
}

void SwitchTest::SetRules(const std::string& text, Caller caller) const {
  Write(ReplaceRules(text), caller);
}

lab::TierPackets SwitchTest::Packets() const {
  return PacketsIn(Must(api().GetStatus())) - PacketsIn(at_start_);
}

std::map<std::string, uint64_t> SwitchTest::Drops() const {
  const v1::GetStatusResponse status = Must(api().GetStatus());
  std::map<std::string, uint64_t> drops(status.drops().begin(), status.drops().end());
  for (const auto& [reason, count] : at_start_.drops()) drops[reason] -= count;
  std::erase_if(drops, [](const auto& entry) { return entry.second == 0; });
  return drops;
}

std::map<uint64_t, Counts> SwitchTest::CountsByCookie() const {
  std::map<uint64_t, Counts> counts;
  const v1::ListRulesResponse list = Must(api().ListRules());
  for (const v1::RuleState& state : list.rules()) {
    counts[state.rule().cookie()] += {state.counters().packets(), state.counters().bytes()};
  }
  return counts;
}

std::vector<v1::Flow> SwitchTest::Flows() const {
  const v1::ListFlowsResponse list = Must(api().ListFlows());
  return {list.flows().begin(), list.flows().end()};
}

v1::TierStatus SwitchTest::TierStatus(const std::string& tier) const {
  return Must(api().GetStatus()).tiers(static_cast<int>(FindTier(tier).value()) - 1);
}

v1::ExplainResponse SwitchTest::Explain(const std::string& packet) const {
  v1::ExplainRequest request;
  *request.mutable_match() = RuleOf(packet + " actions=drop").rule().match();
  return Must(api().Explain(request));
}

v1::PortStatus SwitchTest::StatusOf(const std::string& port) const {
  const v1::ListPortsResponse list = Must(api().ListPorts());
  for (const v1::PortState& state : list.ports()) {
    if (state.port().name() == port) return state.status();
  }
  return Must<v1::PortStatus>(absl::NotFoundError("there is no port " + port));
}

std::vector<PortFrame> SwitchTest::Exchange(absl::Span<const PortFrame> inputs,
                                            size_t expected) const {
  uint64_t sent = Packets().Total();
  for (size_t start = 0; start < inputs.size(); start += kBurst) {
    for (const auto& [port, frame] : inputs.subspan(start, kBurst)) {
      host(port).Send(frame);
      ++sent;
    }
    Eventually("the tiers have counted every frame", [&] { return Packets().Total() >= sent; });
  }
  std::vector<PortFrame> outputs;
  // If some never come, the caller's comparison says which.
  (void)os::WaitFor([&] {
    for (int port = 1; port <= std::ssize(hosts_); ++port) {
      for (Frame& frame : host(port).Drain()) outputs.push_back({port, std::move(frame)});
    }
    return outputs.size() >= expected;
  });
  std::ranges::sort(outputs);
  return outputs;
}

uint64_t SwitchTest::ExpectCarried(const std::string& tier, const PortFrame& input,
                                   std::vector<PortFrame> expected, Caller caller) const {
  std::ranges::sort(expected);
  uint64_t sent = 0;
  const auto carried = [&] {
    const lab::TierPackets before = Packets();
    const std::vector<PortFrame> outputs = Exchange({input}, expected.size());
    const lab::TierPackets counted = Packets() - before;
    ++sent;
    if (outputs != expected || counted.Total() != 1) {
      Must(absl::InternalError(absl::StrCat("packet ", sent, " counted as ", counted.Total(), " (",
                                            counted.FormatShares(), ")\nIn:\n",
                                            FormatFrames({input}), "Out:\n", FormatFrames(outputs),
                                            "Expected:\n", FormatFrames(expected))),
           caller);
    }
    return sent > 1 && counted.In(tier) == 1;
  };
  Eventually(tier + " carries the flow", carried, caller);
  return sent;
}

void PlacementTest::SetUp() {
  SwitchTest::SetUp();
  if (!IsSkipped()) Start(GetParam());
}

}  // namespace flowtier
