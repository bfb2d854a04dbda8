#include "tools/bench/packet_rate.h"

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "datapath/status_macros.h"
#include "tools/bench/closed_loop.h"
#include "tools/bench/flowtier_subject.h"
#include "tools/lab/interrupt.h"
#include "tools/lab/switch.h"
#include "tools/lab/wait.h"

namespace flowtier::bench {
namespace {

constexpr absl::Duration kWarmUpBurst = absl::Milliseconds(50);

// Measures whatever forwards in the loop's switch namespace.
class LoopSubject : public Subject {
 public:
  explicit LoopSubject(std::unique_ptr<ClosedLoop> loop) : loop_(std::move(loop)) {}

  absl::StatusOr<Sample> Measure(absl::Duration duration) override {
    ASSIGN_OR_RETURN(const ClosedLoop::Run run, loop_->Spin(duration));
    return Sample{.rate = run.packets_per_second / 1e6, .lost = run.lost};
  }

 private:
  std::unique_ptr<ClosedLoop> loop_;
};

// Sets its subject up anew for each measurement, so that no daemon runs during the others' turns
// and no figure depends on one table's luck with its seeds and pages.
class TransientSubject : public Subject {
 public:
  using Make = std::function<absl::StatusOr<std::unique_ptr<Subject>>()>;

  explicit TransientSubject(Make make) : make_(std::move(make)) {}

  absl::StatusOr<Sample> Measure(absl::Duration duration) override {
    ASSIGN_OR_RETURN(const std::unique_ptr<Subject> subject, make_());
    return subject->Measure(duration);
  }

 private:
  Make make_;
};

// Spins the loop until `tier` holds every flow. Misses may be lost or be handled on another
// processor, and each burst starts afresh.
absl::Status WarmUp(Subject& loop, lab::Switch& sw, const std::string& tier, uint32_t flows) {
  const absl::Time deadline = absl::Now() + lab::kPatience;
  while (true) {
    RETURN_IF_ERROR(lab::CheckInterrupt());
    if (absl::Status burst = loop.Measure(kWarmUpBurst).status(); !absl::IsAborted(burst)) {
      RETURN_IF_ERROR(burst);
    }
    ASSIGN_OR_RETURN(const uint64_t cached, sw.FlowsIn(tier));
    if (cached >= flows) return absl::OkStatus();
    if (absl::Now() > deadline) {
      return absl::DeadlineExceededError(absl::StrFormat("%s holds only %d of %d flows after %s",
                                                         tier, cached, flows,
                                                         absl::FormatDuration(lab::kPatience)));
    }
  }
}

std::string RulePerSource(uint32_t sources) {
  std::string rules;
  for (uint32_t i = 0; i < sources; ++i) {
    absl::StrAppendFormat(&rules, "in_port=%s,ip,nw_src=%s actions=output:%s\n",
                          ClosedLoop::kIngress, ClosedLoop::Source(i), ClosedLoop::kEgress);
  }
  return rules;
}

absl::StatusOr<Entrant> BareRedirect(const PacketRateOptions& options) {
  ASSIGN_OR_RETURN(auto loop, ClosedLoop::Create(options.flows, options.cpu));
  RETURN_IF_ERROR(loop->AttachBareRedirect());
  return Entrant{"bare XDP redirect", std::make_unique<LoopSubject>(std::move(loop))};
}

// `tier` is where the flows should end up, given `flags`.
absl::StatusOr<std::unique_ptr<Subject>> StartFlowtier(const PacketRateOptions& options,
                                                       const std::string& tier,
                                                       std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--worker-cpus", std::to_string(options.cpu)});
  ASSIGN_OR_RETURN(auto loop, ClosedLoop::Create(options.flows, options.cpu));
  ASSIGN_OR_RETURN(lab::Switch sw,
                   lab::Switch::Start(loop->switch_ns(), {.flags = std::move(flags)}));
  for (const char* port : {ClosedLoop::kIngress, ClosedLoop::kEgress}) {
    RETURN_IF_ERROR(sw.AddPort(port, lab::Hook::kXdp));
  }
  RETURN_IF_ERROR(sw.LoadRules(RulePerSource(options.flows)));
  const auto warm_up = [tier, flows = options.flows](Subject& traffic, lab::Switch& daemon) {
    return WarmUp(traffic, daemon, tier, flows);
  };
  return std::make_unique<FlowtierSubject>(std::make_unique<LoopSubject>(std::move(loop)),
                                           std::move(sw), warm_up);
}

Entrant Flowtier(const PacketRateOptions& options, const std::string& tier,
                 const std::vector<std::string>& flags) {
  return {absl::StrCat("flowtier ", absl::StrJoin(flags, " ")),
          std::make_unique<TransientSubject>([=] { return StartFlowtier(options, tier, flags); })};
}

}  // namespace

absl::StatusOr<Comparison> PreparePacketRate(const PacketRateOptions& options) {
  Comparison comparison = {
      .title = absl::StrFormat("%d-byte frames, %d flow%s, closed loop on processor %d",
                               ClosedLoop::kFrameBytes, options.flows,
                               options.flows == 1 ? "" : "s", options.cpu),
      .rate_unit = "Mpps",
      .loss_unit = "frames lost"};
  std::vector<Entrant>& entrants = comparison.entrants;
  ASSIGN_OR_RETURN(entrants.emplace_back(), BareRedirect(options));
  entrants.push_back(Flowtier(options, "xdp", {}));
  if (options.user_tier) entrants.push_back(Flowtier(options, "user", {"--tiers", "user"}));
  return comparison;
}

}  // namespace flowtier::bench
