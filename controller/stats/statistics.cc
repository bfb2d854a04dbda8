#include "controller/stats/statistics.h"

#include "absl/container/flat_hash_set.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

using enum CounterKey::Kind;

// Of an index, in a CounterKey.
constexpr int kCounterBits = 8;
constexpr int kPortBits = 16;

CounterKey TierKey(TierKind tier) { return {kTier, static_cast<uint64_t>(tier)}; }

}  // namespace

absl::StatusOr<std::unique_ptr<Statistics>> Statistics::Open(const std::filesystem::path& directory,
                                                             uint64_t store) {
  ASSIGN_OR_RETURN(auto totals, PersistentCounters::Open(directory / "counts", store));
  ASSIGN_OR_RETURN(auto flows, FlowJournal::Open(directory / "flows", totals.GetEpochs()));
  ASSIGN_OR_RETURN(auto tables, CountJournal::Open(directory / "tables", totals.GetEpochs()));
  return std::unique_ptr<Statistics>(
      new Statistics(std::move(totals), std::move(flows), std::move(tables)));
}

void Statistics::Watch(BpfDatapath& bpf, const Workers& workers) {
  const int program = bpf.programs->TcFd();
  for (const FlowNote& note : recovered_) bpf.old_tables.Hold(OldTables::PlaceOf(note), program);
  sources_.emplace(Sources{
      workers, bpf.old_tables,
      MapCounters(persistent_, kBpfCounter, kCounterBits, bpf.maps->CountersMapFd(), program),
      MapCounters(persistent_, kBpfPortCounter, kPortBits, bpf.maps->PortCountersMapFd(), program),
      RecoveredCounts(count_journal_, bpf.old_tables, program, counters_)});
}

std::vector<FlowNote> Statistics::Restore(const Config& config, const std::vector<RulePtr>& rules) {
  const std::vector<uint64_t> counted = persistent_.Ids(kRule);
  absl::flat_hash_set<uint64_t> unclaimed(counted.begin(), counted.end());
  for (const RulePtr& rule : rules) {
    if (unclaimed.erase(rule->id.load()) != 0) rule->counts.Add(persistent_.Get({kRule, rule->id}));
  }
  for (const uint64_t id : unclaimed) persistent_.Erase({kRule, id});
  for (const auto& [name, port] : *config.ports) {
    counters_.SetPort(port.id, {persistent_.Get({kPortReceived, Raw(port.id)}),
                                persistent_.Get({kPortSent, Raw(port.id)}),
                                persistent_.Get({kPortRefused, Raw(port.id)}).packets});
  }
  for (size_t i = 0; i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    counters_.Drop(reason, persistent_.Get(CounterKey::OfDrop(reason)).packets);
  }
  for (const TierKind tier : kAllTiers)
    counters_.Decided(tier, persistent_.Get(TierKey(tier)).packets);
  counters_.MissedToHost(persistent_.Get({kMissesToHost}).packets);
  if (sources_) sources_->old_whole_tables.SetRules(rules);
  return std::move(recovered_);
}

void Statistics::HarvestOldTables() {
  if (sources_) sources_->old_whole_tables.Harvest();
}

void Statistics::Collect(Sources& sources) {
  sources.program_counters.Harvest(
      [&](size_t counter, uint64_t packets) { CreditProgramCounter(counter, packets, counters_); });
  sources.port_counters.Harvest([&](size_t index, uint64_t more) {
    const auto port = static_cast<PortId>(index % FT_MAX_PORTS);
    const size_t counter = index / FT_MAX_PORTS;
    if (counter == FT_METERED_PACKETS) counters_.Sent(port, {.packets = more});
    if (counter == FT_METERED_BYTES) counters_.Sent(port, {.bytes = more});
    if (counter == FT_REFUSED_PACKETS) counters_.Refused(port, more);
  });
  const uint64_t before = std::exchange(sources.workers_packets, sources.workers.Packets());
  counters_.Decided(TierKind::kUser, sources.workers_packets - before);
}

void Statistics::Save(const Config& config) {
  // Asked first: only then is what is read next the old programs' last.
  const bool old_programs_done = sources_ && sources_->old_tables.Settled();
  if (sources_) Collect(*sources_);

  const auto now = static_cast<uint32_t>(absl::ToUnixSeconds(MonotonicNow()));
  for (const RulePtr& rule : counters_.TakeCounted()) {
    rule->last_used.store(now, std::memory_order_relaxed);
    if (rule->id != 0) persistent_.Set({kRule, rule->id}, rule->counts.Read());
  }
  for (const auto& [name, port] : *config.ports) {
    const PortCounts counts = counters_.Port(port.id);
    persistent_.Set({kPortReceived, Raw(port.id)}, counts.received);
    persistent_.Set({kPortSent, Raw(port.id)}, counts.sent);
    if (counts.refused != 0) persistent_.Set({kPortRefused, Raw(port.id)}, {counts.refused});
  }
  saved_.drops = counters_.Drops();
  for (size_t i = 0; i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    persistent_.Set(CounterKey::OfDrop(reason), {saved_.drops[reason]});
  }
  for (const TierKind tier : kAllTiers) {
    persistent_.Set(TierKey(tier), {saved_.decided[tier] = counters_.Decided(tier)});
  }
  persistent_.Set({kMissesToHost}, {saved_.misses_to_host = counters_.MissesToHost()});
  persistent_.Commit();

  if (!old_programs_done) return;
  sources_->program_counters.ReleaseOldMaps();
  sources_->port_counters.ReleaseOldMaps();
}

void Statistics::Forget(const Rule& rule) { persistent_.Erase({kRule, rule.id.exchange(0)}); }

void Statistics::Forget(PortId port) {
  for (const CounterKey::Kind kind : {kPortReceived, kPortSent, kPortRefused})
    persistent_.Erase({kind, Raw(port)});
}

}  // namespace flowtier
