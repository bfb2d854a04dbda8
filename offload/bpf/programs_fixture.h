// A fixture that runs the real programs on frames, through BPF_PROG_TEST_RUN.

#ifndef FLOWTIER_OFFLOAD_BPF_PROGRAMS_FIXTURE_H_
#define FLOWTIER_OFFLOAD_BPF_PROGRAMS_FIXTURE_H_

#include <gtest/gtest.h>
#include <sched.h>
#include <linux/pkt_cls.h>
#include <bpf/bpf.h>

#include <thread>

#include "datapath/afxdp/test_switch.h"
#include "datapath/translate/mask_pool.h"
#include "datapath/translate/test_pipeline.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/bpf/port_table.h"
#include "offload/bpf/programs.h"
#include "offload/bpf/tiers.h"
#include "offload/netlink/links.h"

namespace flowtier {

enum class Fate : uint8_t { kMiss, kDrop, kSend, kHost };

struct Outcome {
  Fate fate;
  std::string frame;  // In hex, for kSend and kHost.

  friend bool operator==(const Outcome&, const Outcome&) = default;
  friend std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
    return out << "fate " << static_cast<int>(outcome.fate) << " " << outcome.frame;
  }
};

// A test run arrives by the loopback device, which is therefore port 1.
class ProgramsTest : public testing::TestWithParam<TierKind> {
 protected:
  static constexpr uint32_t kFlows = 512;

  virtual uint32_t MostFlows() const { return kFlows; }
  virtual ft_table_shape TableShape() const { return TestSwitch::SmallTable(); }

  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "needs root";
    ASSERT_EQ(unshare(CLONE_NEWNET), 0);
    maps_ = BpfMaps::Create(MostFlows(), 1, TableShape()).value();
    auto programs = BpfPrograms::Load(*maps_);
    ASSERT_TRUE(programs.ok()) << programs.status();
    programs_ = *std::move(programs);
    grace_ = GracePeriods::Create().value();
    table_ = std::make_unique<BpfTable>(*maps_, *grace_, journal_);
    const BpfTierParts parts = {*table_, ports_};
    tier_ = AtXdp() ? MakeXdpTier(parts, false) : MakeTcBpfTier(parts);

    Links links = Links::Open().value();
    BpfPortTable port_table(*maps_);
    for (int number = 1; number <= kTestPorts; ++number) {
      const std::string name = number == 1 ? "lo" : absl::StrCat("port", number);
      ASSERT_TRUE(number == 1 || links.AddVeth(name, name + "peer", 1, 1500).ok());
      const PortState& state =
          ports_[TestPortId(number)] = {.ifindex = links.Get(name)->ifindex,
                                        .up = true,
                                        .mtu = 1500,
                                        .mode = AtXdp() ? PortMode::kDriver : PortMode::kPunt};
      ASSERT_TRUE(port_table.Set(TestPortId(number), state, false).ok());
    }
  }

  bool AtXdp() const { return GetParam() == TierKind::kXdp; }

  Flow FlowOf(const Pipeline& pipeline, const Frame& frame) {
    Flow flow = MakeFlow(pipeline, KeyOf(frame));
    flow.mask = masks_.Of(flow.InPort()).Fit(*flow.mask);
    return flow;
  }

  absl::StatusOr<std::unique_ptr<Tier::Entry>> Install(const Flow& flow) {
    return tier_->Install(std::make_shared<Flow>(flow));
  }

  uint64_t Decided() const {
    return ReadCounters(maps_->CountersMapFd()).at(AtXdp() ? FT_COUNT_XDP : FT_COUNT_TC);
  }

  Outcome Run(const Frame& frame) {
    const uint64_t before = Decided();
    Frame out(frame.size() + 64);
    bpf_test_run_opts options = {.sz = sizeof(options),
                                 .data_in = frame.data(),
                                 .data_out = out.data(),
                                 .data_size_in = static_cast<uint32_t>(frame.size()),
                                 .data_size_out = static_cast<uint32_t>(out.size())};
    // The kernel itself refuses to run tc programs on some malformed frames.
    const int error =
        bpf_prog_test_run_opts(AtXdp() ? programs_->XdpFd() : programs_->TcFd(), &options);
    EXPECT_TRUE(error == 0 || (error == -EINVAL && !AtXdp())) << error;
    if (Decided() == before) return {Fate::kMiss};
    out.resize(options.data_size_out);
    const int verdict = options.retval;
    if (verdict == (AtXdp() ? int{XDP_DROP} : TC_ACT_SHOT)) return {Fate::kDrop};
    return {verdict == (AtXdp() ? int{XDP_PASS} : TC_ACT_UNSPEC) ? Fate::kHost : Fate::kSend,
            Hex(out)};
  }

  // What the userspace path does last with the frame.
  Outcome Expected(const Flow& flow, const Frame& frame) const {
    const Steps& steps = flow.verdict.steps;
    if (steps.empty()) return {Fate::kDrop};
    // tc gives an edited frame to the host by redirecting it.
    const bool host = steps.back().target == Step::Target::kHost &&
                      (AtXdp() || std::ranges::none_of(steps, [](const Step& step) {
                         return step.edit != nullptr;
                       }));
    return {host ? Fate::kHost : Fate::kSend, Hex(RunSteps(flow.verdict, frame).back())};
  }

  // A test run cannot show a tag that tc holds beside the frame. The system tests cover those.
  bool Observable(const Flow& flow) const {
    return AtXdp() || std::ranges::none_of(flow.verdict.steps, [](const Step& step) {
             return step.edit && step.edit->ChangesVlans();
           });
  }

  static void Remove(std::vector<std::unique_ptr<Tier::Entry>>& entries) {
    for (const auto& entry : entries) entry->Withdraw();
    while (!entries.empty() && !entries.back()->Settled()) std::this_thread::yield();
    entries.clear();
  }

  // What the programs search for a packet from port 1.
  const ft_packed_table& Searched() const {
    return table_->Memory().arena.At<ft_packed_table>(maps_->ports[Raw(TestPortId(1))].flows);
  }

  FlowJournal journal_;
  MaskPool masks_;
  PortStates ports_;
  std::unique_ptr<BpfMaps> maps_;
  std::unique_ptr<BpfPrograms> programs_;
  std::unique_ptr<GracePeriods> grace_;
  std::unique_ptr<BpfTable> table_;
  std::unique_ptr<Tier> tier_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_PROGRAMS_FIXTURE_H_
