#include "offload/bpf/datapath.h"

#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier {
namespace {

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
    {FT_DROP_BAD_TUNNEL, DropReason::kBadTunnelHeader},
    {FT_DROP_CONN_TABLE_FULL, DropReason::kConnTableFull},
    {FT_DROP_ZONE_LIMIT, DropReason::kZoneLimit},
    {FT_DROP_NAT_EXHAUSTED, DropReason::kNatExhausted}};

}  // namespace

absl::StatusOr<std::unique_ptr<BpfDatapath>> BpfDatapath::Load(const Options& options,
                                                               FlowJournal& journal) {
  ASSIGN_OR_RETURN(auto maps, BpfMaps::Create(options.flows, journal.Cookie(), options.connections,
                                              options.workers));
  ASSIGN_OR_RETURN(auto programs, BpfPrograms::Load(*maps));
  if (const absl::Status status = programs->WatchRedirects(); !status.ok()) {
    spdlog::warn(
        "XDP redirects that fail will not be counted, which takes CONFIG_DEBUG_INFO_BTF: {}",
        std::string(status.message()));
  }
  ASSIGN_OR_RETURN(auto grace, GracePeriods::Create());
  auto table = std::make_unique<BpfTable>(*maps, *grace, journal, options.masks_per_port);
  return std::make_unique<BpfDatapath>(std::move(maps), std::move(programs), std::move(grace),
                                       std::move(table));
}

void CreditProgramCounter(size_t counter, uint64_t packets, Counters& totals) {
  if (counter == FT_COUNT_XDP) totals.Decided(TierKind::kXdp, packets);
  if (counter == FT_COUNT_TC) totals.Decided(TierKind::kTcBpf, packets);
  if (counter == FT_COUNT_MISS_TO_HOST) totals.MissedToHost(packets);
  for (const auto& [drop, reason] : kProgramDrops) {
    if (counter == drop) totals.Drop(reason, packets);
  }
}

}  // namespace flowtier
