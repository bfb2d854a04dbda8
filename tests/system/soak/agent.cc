#include "tests/system/soak/agent.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/requests.h"

namespace flowtier {
namespace {

constexpr size_t kTtlAt = 22;
constexpr size_t kUdpPortAt = 36;
constexpr size_t kMostUnderWay = 1024;

template <typename... Parts>
void Check(bool holds, const Parts&... complaint) {
  if (!holds) Must(absl::InternalError(absl::StrCat(complaint...)));
}

}  // namespace

Agent::Agent(int index, uint32_t seed, Client api, std::vector<const Host*> hosts, bool may_retry)
    : owner_(absl::StrCat("agent", index)),
      first_port_(0x4000 + index * kUdpPorts),
      api_(std::move(api)),
      hosts_(std::move(hosts)),
      may_retry_(may_retry),
      dice_(seed) {
  for (const Host* host : hosts_) {
    sockets_.push_back(Must(lab::FrameSocket::Open(host->ns(), host->device())));
  }
  revision_ = (*Must(api_.GetStatus()).mutable_owner_revisions())[owner_];
}

std::string Agent::TextOf(const Key& key, const Action& action) {
  return absl::StrCat("priority=", key.priority, ",in_port=1,udp,tp_dst=", key.first_port, "/",
                      0xffff & 0xffff << key.wild_bits, " actions=",
                      action.output == 0
                          ? "drop"
                          : absl::StrCat("mod_nw_ttl:", action.ttl, ",output:", action.output));
}

Agent::Action Agent::Decide(const Model& model, int port) {
  Action decided = {};
  for (const auto& [key, action] : model) {
    if (port >> key.wild_bits == key.first_port >> key.wild_bits) decided = action;
  }
  return decided;
}

Agent::Key Agent::RandomKey() {
  const int wild_bits = dice_.Pick({0, 0, 0, 1, 3});
  const int port = first_port_ + dice_.Between(0, kUdpPorts - 1);
  return {4 * dice_.Between(1, 2) + wild_bits, port >> wild_bits << wild_bits, wild_bits};
}

v1::WriteRequest Agent::RandomWrite(Model& model) {
  v1::WriteRequest request = Batch({}, owner_);
  const bool reconcile = dice_.Percent(5);
  for (int updates = dice_.Between(1, 6); updates > 0; --updates) {
    const Key key = RandomKey();
    if (model.erase(key) != 0 && dice_.Percent(70)) {
      if (!reconcile) *request.add_updates() = Delete(RuleOf(TextOf(key, {})));
      continue;
    }
    model[key] = {dice_.Percent(15) ? 0 : dice_.Between(2, hosts_.size())};
    if (model[key].output != 0) model[key].ttl = dice_.Between(1, 255);
    if (!reconcile) *request.add_updates() = Upsert(RuleOf(TextOf(key, model[key])));
  }
  if (reconcile) {
    std::erase_if(model, [&](const auto& /*rule*/) { return dice_.Percent(30); });
    std::string rules;
    for (const auto& [key, action] : model) absl::StrAppend(&rules, TextOf(key, action), "\n");
    request = ReplaceRules(rules, owner_);
  }
  request.set_expected_revision(revision_);
  if (may_retry_) request.set_request_id(absl::StrCat(writes_));
  return request;
}

template <typename Call>
auto Agent::Insist(Call call) {
  auto result = call();
  const auto answered = [&] {
    const bool cut_off = absl::IsUnavailable(result.status()) || absl::IsCancelled(result.status());
    if (cut_off) result = call();
    return !cut_off;
  };
  if (may_retry_) (void)os::WaitFor(answered, 8 * os::kPatience);
  return Must(std::move(result));
}

void Agent::Step() {
  Model next = model_;
  const v1::WriteRequest request = RandomWrite(next);
  const v1::WriteResponse reply = Insist([&] { return api_.Write(request); });
  ++writes_;

  uint64_t added = 0;
  uint64_t changed = 0;
  for (const auto& [key, action] : next) {
    model_.contains(key) ? changed += model_[key] != action : ++added;
  }
  revision_ += next != model_ ? 1 : 0;
  Check(reply.added() == added && reply.changed() == changed &&
            reply.removed() == model_.size() + added - next.size() && reply.revision() == revision_,
        "the model disagrees with the reply\n", reply.DebugString(), "to\n", request.DebugString());
  model_ = std::move(next);
  for (auto& [number, probe] : under_way_) {
    const Action now = Decide(model_, probe.port);
    if (now != probe.allowed.back()) probe.allowed.push_back(now);
  }

  for (int i = 0; i < 8; ++i) Send(first_port_ + dice_.Between(0, kUdpPorts - 1));
  if (dice_.Percent(10)) CheckList();
  Collect();
}

void Agent::CheckList() {
  v1::ListRulesRequest request;
  request.set_owner(owner_);
  std::set<std::string> listed;
  std::set<std::string> modelled;
  const v1::ListRulesResponse list = Insist([&] { return api_.ListRules(request); });
  for (const v1::RuleState& state : list.rules()) listed.insert(flowtier::TextOf(state.rule()));
  for (const auto& [key, action] : model_) modelled.insert(Canonical(TextOf(key, action)));
  Check(listed == modelled, owner_, " has other rules than its model:\n", list.DebugString());
}

void Agent::Send(uint16_t port) {
  if (under_way_.size() == kMostUnderWay) under_way_.erase(under_way_.begin());
  under_way_[next_number_] = {port, {Decide(model_, port)}};
  sockets_[0].Send(Numbered({.dst_port = port}, next_number_++)).IgnoreError();  // It may be down.
}

void Agent::Collect() {
  for (int output = 1; const lab::FrameSocket& socket : sockets_) {
    for (absl::StatusOr<Frame> frame; (frame = socket.Receive(absl::ZeroDuration())).ok();) {
      const int port = frame->at(kUdpPortAt) << 8 | frame->at(kUdpPortAt + 1);
      if (port < first_port_ || port >= first_port_ + kUdpPorts) continue;
      const auto probe = under_way_.extract(NumberOf(*frame));
      Check(!probe.empty(), "packet ", NumberOf(*frame), " of ", owner_, " came twice");
      const Action seen = {output, frame->at(kTtlAt)};
      Check(std::ranges::count(probe.mapped().allowed, seen) > 0 &&
                *frame == Numbered({.ttl = seen.ttl, .dst_port = probe.mapped().port}, probe.key()),
            "after write ", writes_, " of ", owner_, ", port ", output, " gave ", Hex(*frame));
      ++arrivals_;
    }
    ++output;
  }
}

void Agent::CheckAll() {
  CheckList();
  // A link that has just come up may lose the first few.
  Eventually("all that the model forwards arrives", [&] {
    const uint32_t first = next_number_;
    for (uint16_t i = 0; i < kUdpPorts; ++i) Send(first_port_ + i);
    const auto all_arrived = [&] {
      Collect();
      return std::all_of(under_way_.lower_bound(first), under_way_.end(),
                         [](const auto& probe) { return probe.second.allowed[0].output == 0; });
    };
    return os::WaitFor(all_arrived, absl::Seconds(Scaled(1, 5)));
  });
}

}  // namespace flowtier
