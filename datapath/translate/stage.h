// Stage: a translation that has stopped, and all that it needs to go on. Open vSwitch calls this a
// frozen state, and its number a recirculation id.
//
// Translation stops at what differs between the packets of one wildcard flow, such as the result of
// `ct`. The flow so far leads to the stage. Whoever runs that flow then runs the stage's operation
// (bpf/shared/stage.h), and looks the packet up among the stage's own flows.
//
// Equal stages are one object, so flows that overlap lead to the same one, and its flows serve all
// of them. A Stage is immutable and shared between threads.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_STAGE_H_
#define FLOWTIER_DATAPATH_TRANSLATE_STAGE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bpf/shared/stage.h"
#include "datapath/translate/context.h"
#include "datapath/translate/flow.h"
#include "datapath/translate/mask_pool.h"

namespace flowtier {

// Where some actions come from.
struct FrozenPlace {
  std::string bridge;
  int table = -1;
  int turns_back = 0;
  RulePtr rule;  // Null if it does not matter, so that more stages are equal.

  friend bool operator==(const FrozenPlace&, const FrozenPlace&) = default;
};

// Something that the translation had yet to do.
struct Deferred {
  struct Output {
    PortId port;                   // Zero for the host.
    std::optional<uint16_t> vlan;  // For `normal`.
    bool from_access = false;
    friend bool operator==(const Output&, const Output&) = default;
  };
  struct Bucket {
    uint32_t group;
    size_t index;
    friend bool operator==(Bucket, Bucket) = default;
  };
  struct EndOfCopy {
    TranslationContext::Headers original;
    size_t first_step;
    friend bool operator==(const EndOfCopy&, const EndOfCopy&) = default;
  };

  FrozenPlace place;
  std::variant<Actions, Output, Bucket, EndOfCopy> task;

  friend bool operator==(const Deferred&, const Deferred&) = default;
};

struct FrozenTranslation {
  bool operator==(const FrozenTranslation& other) const;

  PortId in_port{};
  uint16_t eth_type = 0;  // In network order.

  ft_operation operation;
  std::vector<ft_candidate> candidates;  // For FT_SELECT.
  // By the operation's kind. For FT_READ_DETAILS it is the bits to read.
  std::variant<action::Ct, action::Group, std::monostate, MetadataKey> subject;
  FrozenPlace place;

  TranslationContext::Frozen context;
  std::vector<Deferred> deferred;  // In order.
  DropReason drop_reason = DropReason::kRule;
  std::vector<DropReason> lost_copies;
  std::vector<uint64_t> mirrored;
};

struct Stage : FrozenTranslation {
  // Thread-safe.
  static StagePtr Intern(FrozenTranslation frozen);

  int Depth() const { return operation.depth; }
  MaskSet& Masks() const { return masks; }

  uint32_t id = 0;  // Never zero. It is for people, and for the flow journal.
  mutable MaskSet masks;
};

// An operation with every byte zero but these, so that operations can be compared as bytes.
ft_operation MakeOperation(ft_operation_kind kind);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_STAGE_H_
