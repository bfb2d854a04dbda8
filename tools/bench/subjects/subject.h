// Subject: a switch that is measured, in the switch's namespace of a rig.
//
// Some follow the workload's rules. The rest forward every frame along the rig's hops, unedited.

#ifndef FLOWTIER_TOOLS_BENCH_SUBJECTS_SUBJECT_H_
#define FLOWTIER_TOOLS_BENCH_SUBJECTS_SUBJECT_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "tests/lab/tier_packets.h"
#include "tools/bench/rig/rig.h"

namespace flowtier::bench {

class Subject {
 public:
  virtual ~Subject() = default;

  // Both return once the switch says that they are done, and do nothing if it has no rules.
  virtual absl::Status LoadRules(const std::string& /*text*/) { return absl::OkStatus(); }
  virtual absl::Status SetRule(const std::string& /*text*/) { return absl::OkStatus(); }

  // So far. Empty if it has no tiers.
  virtual absl::StatusOr<lab::TierPackets> Packets() { return lab::TierPackets(); }
  // Those that it has taken in so far. Unset if it deals with each on the sender's thread.
  virtual absl::StatusOr<std::optional<uint64_t>> Handled() { return std::nullopt; }

  // For a subject that follows a stateful workload: how many connections it tracks, and a way to
  // forget them all.
  virtual absl::StatusOr<uint64_t> Connections() { return 0; }
  virtual absl::Status FlushConnections() { return absl::OkStatus(); }

  // Why a sample of it is not to be taken at face value, in a word or two; or nothing.
  virtual std::string Caveat() const { return ""; }

  // They are stopped between its turns.
  virtual std::vector<pid_t> Processes() { return {}; }
  // At the start of each turn, once they run.
  virtual absl::Status Resume() { return absl::OkStatus(); }
};

// Each is Unimplemented, with the reason, if the subject cannot run here. The rig must outlive it.
using StartSubject = absl::StatusOr<std::unique_ptr<Subject>>(Rig& rig);

struct SubjectKind {
  const char* name;
  StartSubject* start;
  bool follows_rules = false;
  bool for_xdp = false;               // See Rig::Options.
  absl::Span<const Action> only_for;  // If any, it does those by means of its own.
};

// The subject that runs Rig::Options::baseline_daemon.
inline constexpr const char* kBaselineSubject = "flowtier-baseline";

absl::Span<const SubjectKind> SubjectKinds();

StartSubject StartBareXdp, StartBareAfXdp, StartBridge, StartMirred;
StartSubject StartLinuxRouter, StartNftables, StartRouterNamespace;
StartSubject StartFlowtierBaseline, StartFlowtierPatch, StartFlowtierSampling;
StartSubject StartCniBridge, StartCniFlowtier;
// With no tier, as it comes.
absl::StatusOr<std::unique_ptr<Subject>> StartFlowtier(Rig& rig, const std::string& only_tier);

enum class Vswitchd : uint8_t { kAfXdp, kKernel, kFlowtier };
absl::StatusOr<std::unique_ptr<Subject>> StartOpenVswitch(Rig& rig, Vswitchd kind);
absl::StatusOr<std::unique_ptr<Subject>> StartOvn(Rig& rig, Vswitchd kind);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_SUBJECTS_SUBJECT_H_
