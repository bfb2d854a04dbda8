#include "offload/backend/backend.h"

#include "datapath/base/status_macros.h"
#include "offload/bpf/tiers.h"
#include "offload/flower/flower_tier.h"
#include "offload/flower/probe.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<Backend>> Backend::Start(const Options& options, FairMutex& lock,
                                                        FlowJournal& journal, Counters& counters,
                                                        PacketInSink packet_in) {
  std::unique_ptr<Backend> self(new Backend);
  const uint32_t workers = options.worker_cpus.size();
  ASSIGN_OR_RETURN(self->bpf_, BpfDatapath::Load({options.bpf_flows, options.bpf_masks, workers,
                                                  options.connections},
                                                 journal));
  BpfMaps& maps = *self->bpf_->maps;
  BpfPrograms& programs = *self->bpf_->programs;
  const PuntProtocol punt = {maps.config.cookie, maps.punt_queues, maps.upcalls};
  ASSIGN_OR_RETURN(self->workers_,
                   Workers::Start({options.worker_cpus, punt, std::move(packet_in)}, counters));

  const bool tc = options.tiers.contains(TierKind::kTc);
  const bool hw = options.tiers.contains(TierKind::kHw);
  const absl::Status flower = tc || hw ? ProbeFlower() : absl::OkStatus();
  ASSIGN_OR_RETURN(TcSocket socket, TcSocket::Open());
  FlowerGates gates(std::move(socket), programs, tc && flower.ok(), hw && flower.ok());
  ASSIGN_OR_RETURN(self->ports_, Ports::Open(options.state_directory, options.store, maps, programs,
                                             *self->workers_, std::move(gates), lock));
  if (options.bypass_host_firewall) self->GetUnderlay().BypassHostFirewall();

  std::vector<TierSlot> slots;
  for (const TierKind kind : kAllTiers) {
    if (kind == TierKind::kUser) continue;
    TierSlot& slot = slots.emplace_back(TierSlot{kind});
    if (!options.tiers.contains(kind)) {
      slot.unavailable = "--tiers does not allow it";
    } else if (!flower.ok() && (kind == TierKind::kTc || kind == TierKind::kHw)) {
      slot.unavailable = std::string(flower.message());
    } else {
      ASSIGN_OR_RETURN(slot.tier, self->MakeTier(kind, options, journal));
    }
  }
  self->tiers_ = TierList(std::move(slots));
  return self;
}

absl::StatusOr<std::unique_ptr<Tier>> Backend::MakeTier(TierKind kind, const Options& options,
                                                        FlowJournal& journal) const {
  const BpfTierParts bpf = {*bpf_->table, ports_->States()};
  const FlowerParts flower = {ports_->States(), ports_->Table(),
                              journal,          workers_->GetCounters(),
                              tier_news_,       StableHash(options.state_directory.string())};
  switch (kind) {
    case TierKind::kHw:
      return MakeHwTier(flower);
    case TierKind::kXdp:
      return MakeXdpTier(bpf, options.tiers.contains(TierKind::kTcBpf));
    case TierKind::kTcBpf:
      return MakeTcBpfTier(bpf);
    case TierKind::kTc:
      return MakeTcTier(flower);
    case TierKind::kUser:
      break;
  }
  return nullptr;
}

}  // namespace flowtier
