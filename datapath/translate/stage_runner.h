// StageRunner: runs stages' operations for a packet in the daemon, with the code that the BPF
// programs use. It changes no connection until Confirm. For one thread.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_STAGE_RUNNER_H_
#define FLOWTIER_DATAPATH_TRANSLATE_STAGE_RUNNER_H_

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "bpf/shared/stage.h"
#include "datapath/conntrack/fragments.h"
#include "datapath/packet/edit.h"
#include "datapath/state/state.h"
#include "datapath/translate/translate.h"

namespace flowtier {

class StageRunner {
 public:
  // The result of a `ct` that runs within a translation, and so has no stage.
  static constexpr uint8_t kWithinTranslation = FT_MAX_STAGES - 1;

  struct Choice {
    size_t bucket;
    uint32_t hash;
  };

  // Both must outlive the packet's way. It takes no time until an operation runs.
  void Start(State& state, const Upcall& packet, bool reports_heavy = false);

  // For a packet that Confirm has failed for. After some tries its commits are refused.
  void TryAgain();

  // False for the `ct` of a fragment or an ICMP error, which must run within a translation.
  bool CanTrack() const;
  bool CanRun(const Stage& stage) const;

  // Returns the key to look for among the stage's flows.
  FlowKey Run(const Stage& stage);

  // For `explain`: takes the result of the `ct` that has just run to be `state`.
  FlowKey Suppose(const Stage& stage, uint32_t state);

  const ft_tuple& TupleAt(uint8_t depth) const { return context_.results[depth].tuple; }
  FlowKey DetailsAt(uint8_t marks_from, uint8_t hash_from);

  // What gives the packet that stage's tuple.
  Edit EditFor(uint8_t depth) const;

  // Runs a `ct` within a translation.
  TrackResult Track(const ft_ct& ct, const Tuple& tuple, ft_role role);

  // After that: what a flow for the packet's connection would rest on. Unset if there can be none.
  std::optional<Dependency> Flatten() const;

  static Choice Select(const FlowKey& key, const ft_operation& operation,
                       absl::Span<const ft_candidate> candidates);

  bool HasConnections() const { return begun_ && context_.tracked_count != 0; }

  // Makes the packet's changes to its connections. False if another processor has come first.
  bool Confirm();

  // After that: whether a connection deserves a flow in flower.
  bool IsHeavy() const { return begun_ && context_.heavy != 0; }

 private:
  void Begin();
  void AnnounceChanges(size_t first) const;

  State* state_ = nullptr;
  const Upcall* packet_ = nullptr;
  bool reports_heavy_ = false;
  bool begun_ = false;
  bool lost_race_ = false;
  std::optional<uint8_t> staged_;  // How many of the connections its stages have found.
  ft_context context_{};
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_STAGE_RUNNER_H_
