#include "controller/frontend/openflow/bridge.h"

#include "controller/config/errors.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier::openflow {

Bridge::Member::Member(Bridge& bridge, std::string target, bool is_service)
    : bridge_(bridge), state_{std::move(target), is_service, MonotonicNow()} {
  const MutexLock lock(bridge_.mutex_);
  bridge_.members_.push_back(this);
}

Bridge::Member::~Member() {
  const MutexLock lock(bridge_.mutex_);
  bridge_.members_.remove(this);
  if (!state_.is_service) bridge_.last_controlled_ = MonotonicNow();
}

absl::Status Bridge::Member::Want(bool misses, bool invalid_ttl) {
  {
    const MutexLock lock(bridge_.mutex_);
    state_.wants_misses = misses;
    state_.wants_invalid_ttl = invalid_ttl;
  }
  return bridge_.FollowMembers();
}

absl::StatusOr<uint64_t> Bridge::Member::TakeRole(Role role, std::optional<uint64_t> generation) {
  const MutexLock lock(bridge_.mutex_);
  if (generation && (role == Role::kPrimary || role == Role::kSecondary)) {
    if (static_cast<int64_t>(*generation - bridge_.generation_.value_or(*generation)) < 0)
      return Refuse(kStaleRole, "generation ", *generation, " is out of date");
    bridge_.generation_ = generation;
  }
  for (Member* other : bridge_.members_) {
    other->bridge_.mutex_.AssertHeld();
    if (other == this || role != Role::kPrimary || other->state_.role != Role::kPrimary) continue;
    other->state_.role = Role::kSecondary;
    other->was_demoted_ = true;
    other->demoted_.Ring();
  }
  if (role != Role::kNoChange) state_.role = role;
  return bridge_.generation_.value_or(UINT64_MAX);
}

Role Bridge::Member::GetRole() const {
  const MutexLock lock(bridge_.mutex_);
  return state_.role;
}

std::optional<uint64_t> Bridge::Member::TakeDemotion() {
  const MutexLock lock(bridge_.mutex_);
  if (!std::exchange(was_demoted_, false)) return std::nullopt;
  demoted_.Clear();
  return bridge_.generation_.value_or(UINT64_MAX);
}

Bridge::Bridge(Switch& the_switch, std::string name, BridgeSettings settings)
    : switch_(the_switch),
      name_(std::move(name)),
      restored_(switch_.GetConfig().resources),
      settings_(std::move(settings)),
      last_controlled_(MonotonicNow()),
      thread_([this] {
        while (WaitUnless(stop_, absl::Seconds(1))) {
          history_.Sweep();
          if (const absl::Status status = FollowMembers(); !status.ok())
            spdlog::error("{}: {}", name_, std::string(status.message()));
        }
      }) {}

Bridge::~Bridge() {
  stop_.Ring();
  thread_.join();
}

void Bridge::Configure(BridgeSettings settings) {
  const MutexLock lock(mutex_);
  if (settings_.fails_open_after == absl::InfiniteDuration()) last_controlled_ = MonotonicNow();
  settings_ = std::move(settings);
}

BridgeSettings Bridge::Settings() const {
  const MutexLock lock(mutex_);
  return settings_;
}

std::vector<Bridge::Member::State> Bridge::Members() const {
  const MutexLock lock(mutex_);
  std::vector<Member::State> states;
  for (const Member* member : members_) {
    member->bridge_.mutex_.AssertHeld();
    states.push_back(member->state_);
  }
  return states;
}

std::map<PortNumber, PortDescription> Bridge::Ports() const {
  std::map<PortNumber, PortDescription> ports;
  const auto is_here = [&](const PortConfig& port) { return port.spec.bridge == name_; };
  for (const PortView& port : switch_.GetPorts(is_here, /*counted=*/false)) {
    if (port.HasLostDevice()) continue;
    const PortNumber number = port.config.number;
    ports[number] = {
        number,           port.state.visible_mac, port.config.spec.name,
        port.IsEnabled(), port.state.up,          port.state.up && (!port.bfd || port.bfd->IsUp())};
  }
  return ports;
}

std::vector<RulePtr> Bridge::Rules(const Config& config, const Selector& selector) const {
  const BridgeConfig* bridge = config.FindBridge(name_);
  if (bridge == nullptr) return {};
  std::vector<std::pair<std::tuple<int, int, int, uint64_t>, RulePtr>> ranked;
  for (RulePtr& rule : bridge->SelectRules(selector.filter, kOwner)) {
    const RuleSpec& spec = rule->spec;
    const std::tuple rank = {spec.table, -spec.priority, -spec.match.mask.CountBits(),
                             rule->id.load()};
    if (selector.Keeps(spec)) ranked.emplace_back(rank, std::move(rule));
  }
  std::ranges::sort(ranked);
  std::vector<RulePtr> rules;
  rules.reserve(ranked.size());
  for (auto& [rank, rule] : ranked) rules.push_back(std::move(rule));
  return rules;
}

bool Bridge::IsRestored(const ResourcePtr& resource) const {
  const auto found = restored_->find(resource->key);
  return found != restored_->end() && found->second == resource;
}

absl::Status Bridge::Write(absl::FunctionRef<absl::Status(Transaction&)> stage) {
  return switch_.Write({.owner = kOwner, .sync_later = true}, stage).status();
}

absl::Status Bridge::ChangeSpec(absl::FunctionRef<absl::Status(Transaction&, BridgeSpec&)> change) {
  return Write([&](Transaction& transaction) {
    const BridgeConfig* bridge = transaction.Staged().FindBridge(name_);
    if (bridge == nullptr) return NoSuchBridgeError(name_);
    BridgeSpec spec = bridge->spec;
    RETURN_IF_ERROR(change(transaction, spec));
    return transaction.PutBridge(std::move(spec), Transaction::Put::kUpsert);
  });
}

absl::Status Bridge::FollowMembers() {
  const MutexLock in_turn(following_);
  const Config config = switch_.GetConfig();
  const BridgeConfig* bridge = config.FindBridge(name_);
  if (bridge == nullptr) return absl::OkStatus();
  const bool was_open = bridge->spec.table_miss == TableMiss::kNormal;

  using State = Member::State;
  const std::vector<State> members = Members();
  bool is_open = std::ranges::all_of(members, &State::is_service);
  {
    const MutexLock lock(mutex_);
    is_open &= settings_.fails_open_after != absl::InfiniteDuration() &&
               (was_open || MonotonicNow() - last_controlled_ >= settings_.fails_open_after);
  }
  const TableMiss miss = is_open ? TableMiss::kNormal
                         : std::ranges::any_of(members, &State::wants_misses)
                             ? TableMiss::kController
                             : TableMiss::kDrop;
  const bool reports_ttl = std::ranges::any_of(members, &State::wants_invalid_ttl);
  if (miss == bridge->spec.table_miss && reports_ttl == bridge->spec.report_invalid_ttl)
    return absl::OkStatus();

  if (is_open && !was_open)
    spdlog::warn("{}: no controller answers, so it is a learning switch until one does", name_);
  return ChangeSpec([&](Transaction& transaction, BridgeSpec& spec) {
    spec.table_miss = miss;
    spec.report_invalid_ttl = reports_ttl;
    return is_open && !was_open ? transaction.DeleteRules(name_, {}) : absl::OkStatus();
  });
}

}  // namespace flowtier::openflow
