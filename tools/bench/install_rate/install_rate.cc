#include "tools/bench/install_rate/install_rate.h"

#include <algorithm>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/frame_socket.h"
#include "tests/lab/namespace.h"
#include "tests/lab/switch.h"
#include "tests/lab/veth.h"
#include "tools/bench/flows.h"
#include "tools/bench/install_rate/filter_watch.h"
#include "tools/os/wait.h"

namespace flowtier::bench::installs {
namespace {

constexpr char kList[] = "dev source ingress chain 247 prio 1";  // As flowtierd has it.
constexpr size_t kFramesInFlight = 128;

// A namespace with the veths `source` and `sink`, in which to install filters.
class InstallSubject : public Subject {
 public:
  InstallSubject(std::string name, const InstallRateOptions& options)
      : name_(std::move(name)), options_(options) {}

  absl::Status SetUp() {
    ASSIGN_OR_RETURN(ns_, lab::Namespace::Create());
    for (const std::string port : {"source", "sink"}) {
      RETURN_IF_ERROR(lab::AddVeth(*ns_, *ns_, {.port = port, .device = port + "-far"}));
    }
    RETURN_IF_ERROR(Prepare());
    // The first time loads kernel modules and faults in code.
    RETURN_IF_ERROR(Install().status());
    if (options_.verbose) RETURN_IF_ERROR(PrintFilter());
    return Reset();
  }

  absl::StatusOr<Sample> Measure(absl::Duration /*duration*/) final {
    ASSIGN_OR_RETURN(const absl::Duration time, Install());
    RETURN_IF_ERROR(Reset());
    return Sample{.rate = options_.filters / absl::ToDoubleMilliseconds(time)};
  }

  const std::string& name() const { return name_; }

 protected:
  virtual absl::Status Prepare() = 0;
  virtual absl::StatusOr<absl::Duration> Install() = 0;  // Returns the time that it took.
  virtual absl::Status Remove() = 0;

  const lab::Namespace& ns() const { return *ns_; }
  uint32_t filters() const { return options_.filters; }

  absl::StatusOr<std::string> Tc(const std::string& commands) const {
    return ns_->Output({"tc", "-batch", "-"}, {.input = commands + "\n"});
  }

  void Note(const std::string& text) const {
    if (options_.verbose) std::cout << name_ << ": " << text << std::endl;
  }

 private:
  // The kernel frees actions in the background, which must not slow the next subject.
  absl::Status Reset() {
    RETURN_IF_ERROR(Remove());
    return os::WaitUntilOk([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const std::string actions,
                       Tc("actions list action gact\nactions list action mirred"));
      const bool left =
          absl::StrContains(actions, "action pipe") || absl::StrContains(actions, "device sink");
      return left ? absl::InternalError("deleted filters' actions remain") : absl::OkStatus();
    });
  }

  absl::Status PrintFilter() const {
    ASSIGN_OR_RETURN(const std::string all, Tc(absl::StrCat("filter show ", kList)));
    Note("its last filter is\n" + all.substr(all.rfind("\nfilter ") + 1));
    return absl::OkStatus();
  }

  std::string name_;
  InstallRateOptions options_;
  std::optional<lab::Namespace> ns_;
};

class TcBatch final : public InstallSubject {
 public:
  TcBatch(std::string name, const InstallRateOptions& options, bool counting_action)
      : InstallSubject(std::move(name), options) {
    // flowtierd asks for no_percpu too, which makes an action cheaper to create.
    for (uint32_t i = 0; i < options.filters; ++i) {
      absl::StrAppendFormat(&batch_,
                            "filter add %s protocol ip flower skip_hw num_of_vlans 0 src_ip %s %s"
                            "action mirred egress redirect dev sink no_percpu\n",
                            kList, Source(i), counting_action ? "action gact pipe no_percpu " : "");
    }
  }

 private:
  absl::Status Prepare() override { return Tc("qdisc add dev source clsact").status(); }
  absl::Status Remove() override { return Tc(absl::StrCat("filter del ", kList)).status(); }

  absl::StatusOr<absl::Duration> Install() override {
    ASSIGN_OR_RETURN(const absl::Duration idle, Time(""));
    start_up_ = std::min(start_up_, idle);
    ASSIGN_OR_RETURN(const absl::Duration busy, Time(batch_));
    Note(absl::StrFormat("%d ms, less %d ms for an empty batch", absl::ToInt64Milliseconds(busy),
                         absl::ToInt64Milliseconds(start_up_)));
    // A daemon is running already, so starting tc is not held against it.
    return start_up_ < busy ? busy - start_up_ : busy;
  }

  absl::StatusOr<absl::Duration> Time(const std::string& commands) const {
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(Tc(commands).status());
    return absl::Now() - start;
  }

  std::string batch_;
  // The least seen, since one slow empty batch could cancel most of a real one.
  absl::Duration start_up_ = absl::InfiniteDuration();
};

// What makes flowtierd install the filters.
enum class Trigger : uint8_t {
  kFirstPackets,  // The time includes sending them, and their way through the `user` tier.
  kUnpinning,     // The flows are in `user` already, and one write lifts their pin.
};

// Table 1 has a rule for each source address. Table 0 has one, which leads there or does not.
class Flowtier final : public InstallSubject {
 public:
  Flowtier(std::string name, const InstallRateOptions& options, Trigger trigger)
      : InstallSubject(std::move(name), options), trigger_(trigger) {}

 private:
  static constexpr char kPinned[] = "pin=user,ip actions=goto_table:1";
  static constexpr char kOpen[] = "ip actions=goto_table:1";
  static constexpr char kClosed[] = "ip actions=drop";

  absl::Status Prepare() override {
    ASSIGN_OR_RETURN(lab::Switch started,
                     lab::Switch::Start(ns(), {.flags = {"--tiers=tc", "--ahead-flows=0"}}));
    switch_.emplace(std::move(started));
    for (const char* port : {"source", "sink"}) {
      RETURN_IF_ERROR(switch_->AddPort(port, lab::Hook::kAuto));
    }
    std::string rules;
    for (uint32_t i = 0; i < filters(); ++i) {
      absl::StrAppendFormat(&rules, "table=1,ip,nw_src=%s actions=output:sink\n", Source(i));
      frames_.push_back(FrameFrom(i));
    }
    ASSIGN_OR_RETURN(source_, lab::FrameSocket::Open(ns(), "source-far"));
    ASSIGN_OR_RETURN(sink_, lab::FrameSocket::Open(ns(), "sink-far"));
    return switch_->LoadRules(rules);
  }

  absl::Status Remove() override { return switch_->SetRule(kClosed); }

  absl::StatusOr<absl::Duration> Install() override {
    absl::StatusOr<absl::Duration> time = TimeInstalls();
    RETURN_IF_ERROR(switch_->WithLog(time.status()));
    return time;
  }

  absl::StatusOr<absl::Duration> TimeInstalls() {
    const bool unpin = trigger_ == Trigger::kUnpinning;
    RETURN_IF_ERROR(switch_->SetRule(unpin ? kPinned : kOpen));
    if (unpin) {
      RETURN_IF_ERROR(SendFirstPackets());
      RETURN_IF_ERROR(AwaitFlowsIn("user"));
    }
    ASSIGN_OR_RETURN(FilterWatch watch, FilterWatch::Open(ns()));

    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(unpin ? switch_->SetRule(kOpen) : SendFirstPackets());
    const absl::Duration triggered = absl::Now() - start;
    RETURN_IF_ERROR(watch.Await(filters()));
    const absl::Duration in_kernel = absl::Now() - start;
    RETURN_IF_ERROR(AwaitFlowsIn("tc"));
    const absl::Duration in_status = absl::Now() - start;

    Note(absl::StrFormat("%s after %d ms, filters in the kernel after %d ms, in status after %d ms",
                         unpin ? "written" : "forwarded", absl::ToInt64Milliseconds(triggered),
                         absl::ToInt64Milliseconds(in_kernel),
                         absl::ToInt64Milliseconds(in_status)));
    return in_status;
  }

  // Fails unless every one arrives.
  absl::Status SendFirstPackets() const {
    size_t sent = 0;
    for (size_t received = 0; received < frames_.size(); ++received) {
      while (sent < frames_.size() && sent - received < kFramesInFlight) {
        RETURN_IF_ERROR(source_->Send(frames_[sent++]));
      }
      RETURN_IF_ERROR(WithContext(sink_->Receive().status(), "a first packet was lost"));
    }
    return absl::OkStatus();
  }

  absl::Status AwaitFlowsIn(const std::string& tier) {
    return os::WaitUntilOk([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const uint64_t flows, switch_->FlowsIn(tier));
      if (flows == filters()) return absl::OkStatus();
      return absl::InternalError(
          absl::StrFormat("`%s` holds %d flows, not %d", tier, flows, filters()));
    });
  }

  Trigger trigger_;
  std::optional<lab::Switch> switch_;
  std::optional<lab::FrameSocket> source_;
  std::optional<lab::FrameSocket> sink_;
  std::vector<Frame> frames_;
};

}  // namespace

absl::StatusOr<Comparison> PrepareInstallRate(const InstallRateOptions& options) {
  Comparison comparison = {
      .title = absl::StrFormat("%d flower filters on a veth, one for each source address",
                               options.filters),
      .rate_unit = "1000 filters/s",
      .loss_unit = "frames lost"};
  std::unique_ptr<InstallSubject> subjects[] = {
      std::make_unique<TcBatch>("tc -batch", options, /*counting_action=*/true),
      std::make_unique<TcBatch>("tc -batch, no gact", options, /*counting_action=*/false),
      std::make_unique<Flowtier>("flowtier, unpinning", options, Trigger::kUnpinning),
      std::make_unique<Flowtier>("flowtier, by packets", options, Trigger::kFirstPackets)};
  for (std::unique_ptr<InstallSubject>& subject : subjects) {
    RETURN_IF_ERROR(WithContext(subject->SetUp(), subject->name()));
    comparison.entrants.push_back({subject->name(), std::move(subject)});
  }
  return comparison;
}

}  // namespace flowtier::bench::installs
