// For tests: a forwarder with a connection table, and random pipelines and traffic that use it.

#ifndef FLOWTIER_DATAPATH_AFXDP_TEST_SWITCH_H_
#define FLOWTIER_DATAPATH_AFXDP_TEST_SWITCH_H_

#include <array>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "datapath/afxdp/forwarder.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {

struct StatefulRules {
  std::vector<std::string> rules;
  std::vector<std::string> groups;
};

StatefulRules RandomStatefulRules(std::mt19937& random);

using Sent = std::vector<std::pair<PortId, Frame>>;

class TestSwitch : Forwarder::Output {
 public:
  static ft_table_shape SmallTable() { return ConnectionTable::ShapeFor(1 << 12); }

  // Without `rows`, the table has memory of its own.
  explicit TestSwitch(const StatefulRules& rules, const ft_table_shape& shape = SmallTable(),
                      ft_row* rows = nullptr);

  // As a worker does, by stages and with a cache.
  Sent Forward(const Frame& frame, int port);

  // With every `ct` and group run within one translation, and no cache.
  Sent ForwardInOneStage(const Frame& frame, int port);

  // The flows that it has made since the last call.
  std::vector<FlowPtr> TakeFlows();

  // Of each rule, in order.
  std::vector<uint64_t> PacketsByRule();

  uint64_t SumOfNatPorts() const;

  const Pipeline& GetPipeline() const { return *pipeline_; }

 private:
  Packet Load(const Frame& frame);
  void Send(const Step& step, const Packet& packet, bool last) override;

  std::vector<ft_row> rows_;
  std::unique_ptr<State> state_;
  std::vector<RulePtr> rules_;
  std::shared_ptr<Pipeline> pipeline_;
  Counters counters_;
  ForwarderContext context_{counters_};
  std::vector<std::unique_ptr<CachedFlow>> cached_;
  Forwarder forwarder_{0, context_, *this};
  std::array<uint8_t, 2048> buffer_{};
  Sent sent_;
};

// What a packet should give: that of one translation, by two switches. If NAT has drawn a port at
// random they differ, and nothing more can be expected.
class Reference {
 public:
  explicit Reference(const StatefulRules& rules) : first_(rules), second_(rules) {}

  std::optional<Sent> Forward(const Frame& frame, int port) {
    second_.ForwardInOneStage(frame, port);
    Sent sent = first_.ForwardInOneStage(frame, port);
    return first_.SumOfNatPorts() == second_.SumOfNatPorts() ? std::optional(sent) : std::nullopt;
  }
  TestSwitch& GetSwitch() { return first_; }

 private:
  TestSwitch first_;
  TestSwitch second_;
};

// Packets of a few kinds, which often repeat an earlier one or answer what came out.
class RandomTraffic {
 public:
  explicit RandomTraffic(std::mt19937& random) : random_(random) {}

  std::pair<Frame, int> Next();
  void Hear(const Sent& sent);

 private:
  std::mt19937& random_;
  uint16_t next_port_ = 10000;
  std::vector<std::pair<FrameSpec, int>> known_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_TEST_SWITCH_H_
