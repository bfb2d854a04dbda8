#include "controller/stats/accounts.h"

#include "absl/container/flat_hash_set.h"

namespace flowtier {
namespace {

using enum Tally::Kind;

// Of an index, in the tally's keys.
constexpr int kCounterBits = 8;
constexpr int kPortBits = 16;

Tally::Key TierKey(TierKind tier) { return {kTier, static_cast<uint64_t>(tier)}; }

constexpr std::pair<ft_counter, DropReason> kProgramDrops[] = {
    {FT_DROP_NO_DAEMON, DropReason::kNoDaemon},
    {FT_DROP_PORT_DOWN, DropReason::kPortDown},
    {FT_DROP_TOO_BIG, DropReason::kTooBig},
    {FT_DROP_SEND_FAILED, DropReason::kSendFailed},
    {FT_DROP_EDIT_FAILED, DropReason::kEditFailed},
    {FT_DROP_PUNT_FAILED, DropReason::kPuntFailed},
    {FT_DROP_QUEUE_FULL, DropReason::kQueueFull},
    {FT_DROP_METER, DropReason::kMeter},
    {FT_DROP_UNKNOWN_TUNNEL, DropReason::kUnknownTunnel},
    {FT_DROP_BAD_TUNNEL, DropReason::kBadTunnelHeader}};

}  // namespace

Accounts::Accounts(Tally& tally, Workers& workers, const BpfPrograms& programs)
    : tally_(tally),
      workers_(workers),
      ledger_(workers.GetLedger()),
      counters_(tally, kBpfCounter, kCounterBits, programs.CountersMapFd(), programs.TcFd()),
      metered_sends_(tally, kBpfMeteredSends, kPortBits, programs.MeteredSendsMapFd(),
                     programs.TcFd()) {}

void Accounts::Restore(const Config& config, const std::vector<RulePtr>& rules) {
  const std::vector<uint64_t> counted = tally_.Ids(kRule);
  absl::flat_hash_set<uint64_t> unclaimed(counted.begin(), counted.end());
  for (const RulePtr& rule : rules) {
    if (unclaimed.erase(rule->id) != 0) rule->counts.Add(tally_.Get({kRule, rule->id}));
  }
  for (const uint64_t id : unclaimed) tally_.Erase({kRule, id});
  for (const auto& [name, port] : *config.ports) {
    ledger_.SetPort(port.id, {tally_.Get({kPortReceived, Raw(port.id)}),
                              tally_.Get({kPortSent, Raw(port.id)}).packets});
  }
  for (size_t i = 0; i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    ledger_.Drop(reason, tally_.Get(Tally::DropKey(reason)).packets);
  }
  for (const TierKind tier : kAllTiers) ledger_.Decided(tier, tally_.Get(TierKey(tier)).packets);
  saved_.misses_to_host = tally_.Get({kMissesToHost}).packets;
}

void Accounts::ReadProgramCounters() {
  counters_.Harvest([&](size_t index, uint64_t packets) {
    if (index == FT_COUNT_XDP) ledger_.Decided(TierKind::kXdp, packets);
    if (index == FT_COUNT_TC) ledger_.Decided(TierKind::kTcBpf, packets);
    if (index == FT_COUNT_MISS_TO_HOST) saved_.misses_to_host += packets;
    for (const auto& [counter, reason] : kProgramDrops) {
      if (index == counter) ledger_.Drop(reason, packets);
    }
  });
  metered_sends_.Harvest([&](size_t port, uint64_t packets) {
    ledger_.Sent(static_cast<PortId>(port % FT_MAX_PORTS), packets);
  });
}

void Accounts::Save(const Config& config, bool old_programs_done) {
  ReadProgramCounters();
  const uint64_t before = std::exchange(workers_packets_, workers_.Packets());
  ledger_.Decided(TierKind::kUser, workers_packets_ - before);

  for (const RulePtr& rule : ledger_.TakeCounted()) {
    if (rule->id != 0) tally_.Set({kRule, rule->id}, rule->counts.Read());
  }
  for (const auto& [name, port] : *config.ports) {
    const PortCounts counts = ledger_.Port(port.id);
    tally_.Set({kPortReceived, Raw(port.id)}, counts.received);
    tally_.Set({kPortSent, Raw(port.id)}, {counts.sent_packets});
  }
  saved_.drops = ledger_.Drops();
  for (size_t i = 0; i < kDropReasons; ++i) {
    const auto reason = static_cast<DropReason>(i);
    tally_.Set(Tally::DropKey(reason), {saved_.drops[reason]});
  }
  for (const TierKind tier : kAllTiers) {
    tally_.Set(TierKey(tier), {saved_.decided[static_cast<size_t>(tier)] = ledger_.Decided(tier)});
  }
  tally_.Set({kMissesToHost}, {saved_.misses_to_host});
  tally_.Commit();

  if (!old_programs_done) return;
  counters_.ReleaseOldMaps();
  metered_sends_.ReleaseOldMaps();
}

void Accounts::Forget(const RuleChangesMap& rules, const std::vector<PortId>& ports) {
  for (const auto& [bridge, changes] : rules) {
    for (const RulePtr& rule : changes.removed) tally_.Erase({kRule, std::exchange(rule->id, 0)});
  }
  for (const PortId id : ports) {
    for (const Tally::Kind kind : {kPortReceived, kPortSent}) tally_.Erase({kind, Raw(id)});
  }
}

}  // namespace flowtier
