// FlowSummary: what a flow rests on, hashed into half a cache line.
//
// Following a flow's pointers takes several waits for memory. A search of an array of these rules
// out most flows at a nanosecond or two each. It looks for a pattern, which is the summary of the
// least that a flow must rest on to be affected by some change.

#ifndef FLOWTIER_CONTROLLER_CONFIG_FLOW_SUMMARY_H_
#define FLOWTIER_CONTROLLER_CONFIG_FLOW_SUMMARY_H_

#include <array>
#include <cstdint>

#include "datapath/translate/pipeline.h"

namespace flowtier {

class FlowSummary {
 public:
  enum class Flag : uint8_t { kPortSet, kResources, kLearnedRules };

  static FlowSummary Of(const Flow& flow, const Pipeline& pipeline);

  // Patterns are made with these.
  FlowSummary& With(Flag flag) { return Set(kFlags + static_cast<int>(flag)); }
  FlowSummary& WithPort(PortId port) { return Set(kPorts + Raw(port) % kPortBits); }
  FlowSummary& WithBridge(const Pipeline::Bridge& bridge) {
    return Set(kBridges + bridge.id % kBridgeBits);
  }
  FlowSummary& WithTables(uint64_t bits) {
    words_[0] |= bits;
    return *this;
  }
  // The table, and the registers that it matches in full.
  FlowSummary& WithMatchOf(const RuleSpec& rule);

  bool Has(const FlowSummary& pattern) const {
    uint64_t missing = 0;
    for (size_t i = 0; i < words_.size(); ++i) missing |= pattern.words_[i] & ~words_[i];
    return missing == 0;
  }

  FlowSummary& operator|=(const FlowSummary& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }

  // Of the flow's stage.
  int Depth() const { return words_[1] >> kDepth % 64; }

  friend auto operator<=>(const FlowSummary&, const FlowSummary&) = default;

 private:
  static constexpr int kBridgeBits = 16;
  static constexpr int kPortBits = 41;

  // Where each part begins, after the tables. The registers' is a Bloom filter.
  static constexpr int kBridges = 64;
  static constexpr int kPorts = kBridges + kBridgeBits;
  static constexpr int kFlags = kPorts + kPortBits;
  static constexpr int kDepth = kFlags + 3;
  static constexpr int kRegisters = 128;

  FlowSummary& Set(size_t bit) {
    words_[bit / 64] |= uint64_t{1} << bit % 64;
    return *this;
  }
  void AddRegister(uint32_t word, uint32_t value);

  std::array<uint64_t, 4> words_{};
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_FLOW_SUMMARY_H_
