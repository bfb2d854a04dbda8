#include "offload/bpf/table.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "datapath/base/prefetch.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/steps.h"

namespace flowtier {
namespace {

constexpr char kFullOfActions[] = "the BPF table is full of actions (--bpf-flows)";

// A flow starts with counters for each processor while more than this share of them is free. One
// of a stage is likelier to need them, since it serves many connections.
constexpr double kSpareForAny = 0.5;
constexpr double kSpareForStaged = 0.125;
// Otherwise it gets them after a round with so many packets. When they run short, it loses them
// after a round with under a sixteenth of that.
constexpr uint32_t kBusyPackets = 4096;
constexpr double kShortOfCounters = 0.0625;

// Beyond so many lists, steps no longer stay in the processor's first cache, and then its second.
// MAC addresses are cheap enough as action data to be worth it from the first of those.
constexpr size_t kMostStepsForMacs = 64;
constexpr size_t kMostCachedSteps = 1024;

// As the table has a key or mask; see ft_stage.
FlowKey InTable(FlowKey key, const Flow& flow, uint32_t outcome) {
  if (flow.verdict.OwnStage() == nullptr) return key;
  key.table_outcome = outcome;
  key.outcome = 0;
  return key;
}

SubtableShape ShapeOf(const Flow& flow) { return {InTable(*flow.mask, flow, UINT32_MAX)}; }

// Moves what the step sets in the MAC addresses, ports and IPv4 addresses to the entry.
void TakeActionData(const Flow& flow, ft_step& step, TableEntry& entry) {
  if (step.target != FT_TARGET_PORT && step.target != FT_TARGET_TUNNEL) return;
  if (step.target == FT_TARGET_PORT && step.index != 0) return;
  const bool ipv4 = !Meets(flow.key, Prerequisite::kIpv6);
  const std::array<std::pair<ft_patch*, bool>, FT_DATA_WORDS> patches = {
      {{&step.eth[0], true},
       {&step.eth[1], true},
       {&step.eth[2], true},
       {&step.ports, true},
       {&step.addresses[0], ipv4},
       {&step.addresses[1], ipv4}}};
  for (int i = 0; step.edits != 0 && i < FT_DATA_WORDS; ++i) {
    const auto [patch, is_whole] = patches[i];
    if (!is_whole || patch->keep == UINT32_MAX) continue;
    entry.value |= 1 << (FT_DATA_SHIFT + i);
    entry.data[entry.data_words++] = std::exchange(patch->set, 0);
  }
}

// Whether it tracks the packet's own tuple, and only follows or adds a connection.
bool IsPlain(const ft_operation& operation) {
  const ft_track_operation& track = operation.track;
  return operation.kind == FT_TRACK && operation.reports_heavy == 0 && track.ct.force == 0 &&
         std::ranges::count(track.keep.words, UINT64_MAX) == FT_TUPLE_WORDS;
}

bool IsPlainCommit(const ft_operation& operation) {
  return IsPlain(operation) && operation.depth == 2 && operation.track.ct.commit != 0;
}

// Trying a short cut wastes a lookup for a packet that it does not suit. Most of the stage's
// packets have this step, and go on to `next` unless that is null.
uint8_t ShortcutsOf(const ft_operation& operation, const ft_step& step, bool has_data,
                    const ft_stage* next) {
  const bool ends_well =
      next != nullptr ? (next->shortcuts & FT_REPEATS) != 0 : ft_only_sends(&step) && !has_data;
  const bool repeats = ends_well && operation.kind != FT_SELECT && operation.reports_heavy == 0 &&
                       (operation.depth > 1 || IsPlain(operation));
  const uint8_t shortcuts = repeats ? FT_REPEATS : 0;
  if (IsPlainCommit(operation)) return shortcuts | (ft_only_sends(&step) ? FT_PLAIN_COMMIT : 0);
  if (!IsPlain(operation) || operation.depth != 1 || operation.shows_nat == 0 ||
      operation.track.ct.sets_marks != 0) {
    return shortcuts;
  }
  if (next == nullptr) return shortcuts | FT_DECIDES;
  return shortcuts | (IsPlainCommit(next->operation) ? FT_LEADS_TO_COMMIT : 0);
}

}  // namespace

class BpfTable::Entry final : public Tier::Entry {
 public:
  Entry(BpfTable& table, Flows& flows, PortId port, bool per_cpu, Holdings held, FlowNote note)
      : table_(table),
        record_(held.record),
        per_cpu_(per_cpu),
        port_(port),
        flows_(&flows),
        held_(held),
        note_(std::move(note)) {}

  ~Entry() override {
    if (!Settled()) return;
    --table_.entries_;
    table_.Release(held_);
  }

  Counts Harvest() override {
    const Counts total = table_.memory_.Read(record_);
    // Most flows are idle, and their notes are best left alone.
    if (total == harvested_) return {};
    const Counts fresh = note_.Advance(harvested_ = total);
    if (flows_ == nullptr || fresh.packets == 0) return fresh;
    packets_in_round_ = std::min<uint64_t>(packets_in_round_ + fresh.packets, kBusyPackets);
    flows_->table.Observe(record_, fresh.packets);
    flows_->first_steps.Count(table_.memory_.Record(record_).value & ~FT_LEARNS, fresh.packets);
    return fresh;
  }

  uint64_t TakeLastArrival() override { return table_.memory_.TakeLastArrival(record_); }

  void Prefetch() const override { flowtier::Prefetch(&table_.memory_.Record(record_)); }
  void PrefetchFurther() const override { table_.memory_.Prefetch(record_); }

  std::unique_ptr<Tier::Entry> Replacement(const Flow& flow) override {
    const uint32_t packets = std::exchange(packets_in_round_, 0);
    const double spare = table_.cpu_counters_.Spare();
    const bool changes = per_cpu_ ? packets < kBusyPackets / 16 && spare < kShortOfCounters
                                  : packets == kBusyPackets && spare > 0;
    if (!changes || table_.entries_ >= table_.maps_.max_records) return nullptr;
    const uint8_t hooks =
        table_.maps_.steps[held_.steps->second.first].flags & (FT_RUN_AT_XDP | FT_RUN_AT_TC);
    auto entry = table_.Add(flow, static_cast<TierKind>(note_->tier), hooks, !per_cpu_);
    return entry.ok() ? *std::move(entry) : nullptr;
  }

  void Withdraw() override {
    flows_->table.Erase(record_);
    table_.Changed({port_, held_.own_stage}, *std::exchange(flows_, nullptr));
    note_->withdrawn = true;
    --table_.running_;
    if (held_.own_stage != nullptr || held_.next_stage != nullptr) table_.maps_.CountWithdrawal();
    withdrawn_ = table_.grace_.Request();
  }

  bool Settled() const override { return withdrawn_ != 0 && table_.grace_.Passed(withdrawn_); }

 private:
  FlowNote& Note() override { return note_; }

  // All that a round touches of an idle flow comes first.
  BpfTable& table_;
  Counts harvested_;
  const Address record_;
  uint16_t packets_in_round_ = 0;
  const bool per_cpu_;

  const PortId port_;
  Flows* flows_;  // Null once it is withdrawn.
  const Holdings held_;
  GracePeriods::Ticket withdrawn_ = 0;
  FlowNote note_;
};

BpfTable::BpfTable(BpfMaps& maps, GracePeriods& grace, FlowJournal& journal, int masks_per_port)
    : maps_(maps),
      grace_(grace),
      journal_(journal),
      masks_per_port_(masks_per_port),
      arena_(*maps.fixed_part, maps.fixed_part_at, maps.ArenaMapFd(), grace),
      cpu_counters_(maps.cpu_counters, maps.cpu_counters_map_id),
      memory_{arena_, cpu_counters_, maps.config.seed},
      steps_(maps.steps, 1 + maps.cpu_counters.size()),
      full_(absl::ResourceExhaustedError(
          absl::StrCat("the BPF table is full, with ", maps.max_flows, " flows (--bpf-flows)"))) {}

// As many steps as records are kept for swaps, whose departures take time to drain.
Room BpfTable::GetRoom() const {
  const size_t spare = maps_.max_records - maps_.max_flows;
  const bool short_of_steps = steps_.Available() < spare;
  return {.place = this,
          .capacity = short_of_steps ? running_ : maps_.max_flows,
          .used = running_,
          .most_swaps = spare,
          .shortage = short_of_steps ? kFullOfActions : nullptr,
          .masks_per_port = masks_per_port_,
          .short_of_stages = stages_.IsCrowded()};
}

absl::Status BpfTable::HasRoom(const Flow& flow) const {
  if (const auto port = flows_.find(OwnerOf(flow)); port != flows_.end()) {
    const auto subtables = port->second.table.Subtables();
    if (std::ssize(subtables) >= masks_per_port_ &&
        std::ranges::count(subtables, ShapeOf(flow), &Subtable::Shape) == 0) {
      return absl::ResourceExhaustedError(absl::StrCat("its port has the ", masks_per_port_,
                                                       " masks that it may there (--bpf-masks)"));
    }
  }
  if (running_ == maps_.max_flows) return full_;
  if (flow.verdict.IsStaged() && !stages_.HasRoom()) {
    return absl::ResourceExhaustedError("the BPF table is full of stages (--bpf-flows)");
  }
  if (entries_ < maps_.max_records) return absl::OkStatus();
  return absl::ResourceExhaustedError("the BPF table is waiting for withdrawn flows to drain");
}

absl::StatusOr<std::unique_ptr<Tier::Entry>> BpfTable::Insert(const Flow& flow, TierKind tier,
                                                              uint8_t hooks) {
  RETURN_IF_ERROR(HasRoom(flow));
  return Add(flow, tier, hooks,
             cpu_counters_.Spare() > (flow.verdict.IsStaged() ? kSpareForStaged : kSpareForAny));
}

// The note comes before the flow, so that a kill leaves no flow without one.
absl::StatusOr<std::unique_ptr<Tier::Entry>> BpfTable::Add(const Flow& flow, TierKind tier,
                                                           uint8_t hooks, bool per_cpu) {
  Holdings held;
  absl::Cleanup release = [&] { Release(held); };
  TableEntry entry = {InTable(flow.key & *flow.mask, flow, flow.key.outcome)};
  RETURN_IF_ERROR(Hold(flow, hooks, held, entry));
  FlowNote note = journal_.Write(flow, tier, [&](FlowRecord& where) {
    const MapWord totals = arena_.Locate(held.record);
    where.map = {totals.map_id, totals.Offset()};
    where.has_totals = true;
    where.stages_of = maps_.cpu_counters_map_id;
  });

  const Owner owner = OwnerOf(flow);
  Flows& flows = FlowsOf(owner);
  if (flows.table.Empty()) SetLikelyStep(owner, held.steps->second.first);
  const absl::Status inserted = flows.table.Insert(ShapeOf(flow), entry, held.record);
  Changed(owner, flows);
  if (!inserted.ok()) {
    note.Close();
    return absl::UnavailableError(inserted.message());
  }
  flows.table.Thaw(held.record);
  if (per_cpu) flows.table.CountPerCpu(held.record);
  std::move(release).Cancel();
  ++entries_;
  ++running_;
  return std::make_unique<Entry>(*this, flows, flow.InPort(), per_cpu, held, std::move(note));
}

absl::Status BpfTable::Hold(const Flow& flow, uint8_t hooks, Holdings& held, TableEntry& entry) {
  std::vector<ft_step> steps = EncodeSteps(flow, hooks);
  if (flow.verdict.IsStaged()) {
    const Dependencies& wanted = *flow.verdict.dependencies;
    const auto hold = [&](const StagePtr& stage) {
      return stage != nullptr && stages_.Hold(stage) != 0 ? stage.get() : nullptr;
    };
    held = {hold(wanted.stage), hold(wanted.next)};
    if (held.own_stage != wanted.stage.get() || held.next_stage != wanted.next.get()) {
      return absl::UnavailableError(kFullOfActions);
    }
    if (held.next_stage != nullptr) steps.front().index = stages_.IndexOf(*held.next_stage);
  }
  const bool only_macs = (steps.front().edits & (FT_EDIT_ADDRESSES | FT_EDIT_PORTS)) == 0;
  if (steps_.Lists() >= (only_macs ? kMostStepsForMacs : kMostCachedSteps) && !steps_.Has(steps)) {
    TakeActionData(flow, steps.front(), entry);
  }
  held.steps = steps_.Hold(steps);
  if (held.steps == nullptr) return absl::UnavailableError(kFullOfActions);
  entry.value |= held.steps->second.first | (flow.verdict.Learns() ? FT_LEARNS : 0);
  const absl::StatusOr<Address> record = records_.Allocate();
  held.record = record.value_or(0);
  return record.ok() ? absl::OkStatus() : absl::UnavailableError(record.status().message());
}

void BpfTable::Release(const Holdings& held) {
  if (held.record != 0) records_.Free(held.record);
  if (held.steps != nullptr) steps_.Release(*held.steps);
  for (const Stage* stage : {held.own_stage, held.next_stage}) {
    if (stage != nullptr) stages_.Release(*stage);
  }
}

BpfTable::Flows& BpfTable::FlowsOf(Owner owner) {
  const auto [port, stage] = owner;
  Address& published =
      stage != nullptr ? maps_.stages[stages_.IndexOf(*stage)].flows : maps_.ports[Raw(port)].flows;
  return flows_.try_emplace(owner, memory_, published).first->second;
}

void BpfTable::Changed(Owner owner, const Flows& flows) {
  changed_.insert(owner);
  if (flows.table.Empty()) flows_.erase(owner);
}

void BpfTable::SetLikelyStep(Owner owner, uint32_t index) {
  const auto [port, stage] = owner;
  const ft_step& step = maps_.steps[index & FT_STEP_INDEX];
  const ft_stage* next = step.target == FT_TARGET_STAGE ? &maps_.stages[step.index] : nullptr;
  if (stage != nullptr) {
    return PublishIfChanged(maps_.stages[stages_.IndexOf(*stage)].shortcuts,
                            ShortcutsOf(stage->operation, step, (index & FT_HAS_DATA) != 0, next));
  }
  ft_port& shared = maps_.ports[Raw(port)];
  const bool cached = next != nullptr && (next->shortcuts & FT_REPEATS) != 0;
  PublishIfChanged(shared.likely_step, index);
  PublishIfChanged(shared.likely_zone, cached ? FT_HAS_ZONE | next->operation.track.ct.zone : 0);
}

void BpfTable::Reorder() {
  // A port's guesses follow from those of the stages.
  for (const bool of_stage : {true, false}) {
    for (auto& [owner, flows] : flows_) {
      if ((owner.second != nullptr) != of_stage) continue;
      const Majority steps = std::exchange(flows.first_steps, {});
      if (steps.total == 0) continue;
      // A guess that is often wrong costs more than none.
      SetLikelyStep(owner, of_stage || steps.IsClear() ? steps.leader : 0);
      flows.table.Reorder();
    }
  }
}

// A large table that is still filling would only have to grow again.
bool BpfTable::Compact() {
  constexpr size_t kLittleGrowth = 4096;
  if (!to_compact_) {
    to_compact_.emplace();
    absl::erase_if(changed_, [&](Owner owner) {
      const auto flows = flows_.find(owner);
      if (flows == flows_.end()) return true;
      const size_t size = flows->second.table.Size();
      const size_t before = std::exchange(flows->second.last_size, size);
      if (size > before + std::max(kLittleGrowth, before / 16)) return false;
      to_compact_->push_back(owner);
      return true;
    });
  }
  if (!to_compact_->empty()) {
    const auto flows = flows_.find(to_compact_->back());
    if (flows == flows_.end() || !flows->second.table.Compact()) to_compact_->pop_back();
    return true;
  }
  if (!arena_.Shrink()) to_compact_.reset();
  return to_compact_.has_value();
}

}  // namespace flowtier
