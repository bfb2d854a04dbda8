#include "offload/ports/device_plan.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bpf/layout.h"
#include "offload/ports/drivers.h"

namespace flowtier {
namespace {

// The earliest that is known to give headroom to a frame that XDP redirects out of a zero-copy
// buffer: xdp_convert_zc_to_xdp_frame counts the frame's metadata as such.
constexpr KernelVersion kHeadroomFromMetadata = {7, 3, 8};

// Up to Linux 6.12, igb_clean_rx_irq applies the verdict on a frame's first buffer to the rest.
constexpr KernelVersion kXdpOnEachBuffer = {6, 13, 0};

bool MergesFrames(const std::string& feature) {
  return feature == "rx-lro" || feature == "rx-gro-hw";
}

bool StripsVlans(const std::string& feature) {
  return feature == "rx-vlan-hw-parse" || feature == "rx-vlan-stag-hw-parse";
}

std::string WithRemedy(absl::string_view text, absl::string_view command) {
  return absl::StrCat(text, "; run `", command, "`");
}

class Planner {
 public:
  Planner(const DeviceFacts& facts, const PortOptions& options)
      : facts_(facts),
        options_(options),
        known_(FindDriver(facts.driver) != nullptr),
        driver_(known_ ? *FindDriver(facts.driver) : Driver()),
        xdp_(facts.xdp) {
    if (driver_.merging_hides_xdp && xdp_ && std::ranges::any_of(facts.active, MergesFrames)) {
      xdp_ = {.redirect = true, .egress = true, .zero_copy = true, .multi_buffer = true};
    }
  }

  DevicePlan Plan() && {
    ChooseHook();
    if (plan_.hook == Hook::kXdp) PlanSockets();
    if (options_.zero_copy) PlanZeroCopy();
    PlanEgress();
    Forecast();
    return std::move(plan_);
  }

 private:
  bool Physical() const { return facts_.kind.empty(); }
  bool MayHaveNativeXdp() const { return !xdp_ || xdp_->redirect; }

  bool IsStuckOn(bool (*is_meant)(const std::string&)) const {
    return std::ranges::any_of(facts_.active, [&](const std::string& feature) {
      return is_meant(feature) && !facts_.changeable.contains(feature);
    });
  }

  std::string SetMtuCommand(uint32_t mtu) const {
    return absl::StrCat("ip link set ", facts_.name, " mtu ", mtu);
  }

  void ChooseHook() {
    const bool asked = options_.hook == Hook::kXdp;
    if (!asked && (options_.hook == Hook::kTc || !Physical())) return;
    const std::string strips = "the device cannot stop stripping VLAN tags, which XDP then misses";
    std::string obstacle = XdpHazard();
    if (!asked && !MayHaveNativeXdp()) obstacle = "its driver has no XDP for this device";
    if (!asked && IsStuckOn(StripsVlans)) obstacle = strips;
    if (obstacle.empty() && MayHaveNativeXdp()) obstacle = XdpSettingsAtFault();
    if (obstacle.empty()) obstacle = facts_.xdp_error;

    if (obstacle.empty()) {
      plan_.hook = Hook::kXdp;
      plan_.generic_allowed = asked && !(known_ && MayHaveNativeXdp());
      plan_.splits_frames = driver_.splits_above_mtu != 0 && facts_.mtu > driver_.splits_above_mtu;
      plan_.xdp_on_each_buffer = plan_.splits_frames && facts_.kernel >= kXdpOnEachBuffer;
      if (IsStuckOn(StripsVlans)) plan_.warnings.push_back(strips + "; use --hook tc");
    } else if (asked) {
      plan_.refusal = "it cannot have the xdp hook: " + obstacle;
    } else {
      no_xdp_ = obstacle;
      plan_.notices.push_back("it gets the tc hook: " + obstacle);
    }
  }

  // What no change of MTU or channels mends.
  std::string XdpHazard() const {
    if (facts_.xdp_owner == XdpOwner::kOther) {
      return "it already has an XDP program; remove that, or use --hook tc";
    }
    // bond_xdp_set
    if (facts_.kind == "bond") {
      return "a bond runs XDP on its members, before it has chosen which frames to accept; use "
             "--hook tc";
    }
    if (driver_.uplink_sees_vfs && facts_.switchdev) {
      return absl::StrCat("in switchdev mode ", driver_.name,
                          " gives the uplink's XDP program the packets of every VF");
    }
    return "";
  }

  std::string XdpSettingsAtFault() const {
    std::vector<std::string> faults;
    std::vector<std::string> commands;
    if (driver_.xdp_mtu != 0 && facts_.mtu > driver_.xdp_mtu && !(xdp_ && xdp_->multi_buffer)) {
      faults.push_back(absl::StrCat(driver_.name, " runs XDP up to an MTU of ", driver_.xdp_mtu,
                                    ", and it has ", facts_.mtu));
      commands.push_back(SetMtuCommand(driver_.xdp_mtu));
    }
    const uint32_t channels = ConfiguredChannels(facts_);
    if (const uint32_t most = MostChannelsWithXdp(); channels > most) {
      const std::string fault = absl::StrCat(driver_.name, " needs spare queues for XDP, and ",
                                             channels, " of ", facts_.channels.most, " are in use");
      if (most == 0) return fault;
      faults.push_back(fault);
      commands.push_back(SetChannelsCommand(facts_, most));
    }
    if (faults.empty()) return "";
    return WithRemedy(absl::StrJoin(faults, "; "), absl::StrJoin(commands, " && "));
  }

  uint32_t MostChannelsWithXdp() const {
    const uint32_t most = facts_.channels.most;
    const uint32_t cpus = facts_.possible_cpus;
    if (driver_.xdp_queues == XdpQueues::kSpareHalf) return most / 2;
    // With more channels than CPUs, the driver sends on the added ones even if it had no room to
    // add them, and so past the end of its queues.
    if (driver_.xdp_queues == XdpQueues::kAddedPerCpu) return most > 2 * cpus ? most - cpus : cpus;
    return UINT32_MAX;
  }

  void PlanSockets() {
    plan_.sockets.receiving = facts_.channels.receive;
    // Frames that are too large for a socket leave by the punt device, and others must not
    // overtake them.
    if (facts_.mtu > FT_MAX_SOCKET_MTU) return;
    plan_.sockets.sending = std::min(facts_.channels.send, ConfiguredChannels(facts_));
  }

  void PlanZeroCopy() {
    if (const std::string obstacle = ZeroCopyObstacle(); obstacle.empty()) {
      // Not the queues that were added for XDP: if they go while a zero-copy socket is bound, as
      // they do when anybody detaches the program, the kernel panics (virtnet_xsk_pool_disable).
      plan_.sockets.zero_copy = ConfiguredChannels(facts_);
    } else if (plan_.refusal.empty()) {
      plan_.refusal = "it cannot have zero-copy: " + obstacle;
    }
  }

  std::string ZeroCopyObstacle() const {
    if (!driver_.zero_copy_hazard.empty()) return std::string(driver_.zero_copy_hazard);
    if (!xdp_) return "that takes Linux 6.3 or later";
    if (!xdp_->zero_copy) return "its driver has none in this kernel";
    if (plan_.hook != Hook::kXdp) {
      return absl::StrCat("that takes the xdp hook", no_xdp_.empty() ? "" : ", but ", no_xdp_);
    }
    if (facts_.mtu > FT_MAX_SOCKET_MTU) {
      return WithRemedy(absl::StrCat("the workers' sockets carry an MTU of ",
                                     int{FT_MAX_SOCKET_MTU}, ", and it has ", facts_.mtu),
                        SetMtuCommand(FT_MAX_SOCKET_MTU));
    }
    if (facts_.zero_copy_error.empty() || driver_.zero_copy_needs.empty()) {
      return facts_.zero_copy_error;
    }
    return absl::StrCat(facts_.zero_copy_error, "; it takes ", driver_.zero_copy_needs);
  }

  void PlanEgress() {
    // Many drivers set up their XDP send queues, and say so, only while they have a program.
    const bool reported = xdp_ && facts_.xdp_owner == XdpOwner::kSwitch;
    if (plan_.hook != Hook::kXdp) {
      plan_.no_xdp_egress = "it has the tc hook";
    } else if (!MayHaveNativeXdp() || (reported && !xdp_->egress)) {
      plan_.no_xdp_egress = "its driver cannot send them";
    } else if (const std::string obstacle = EgressObstacle(); !obstacle.empty()) {
      plan_.no_xdp_egress = obstacle;
      plan_.notices.push_back("XDP cannot send to it: " + obstacle);
    } else {
      plan_.xdp_multi_buffer = Physical() && reported && xdp_->multi_buffer_egress;
    }
  }

  std::string EgressObstacle() const {
    const uint32_t cpus = facts_.online_cpus;
    if (driver_.xdp_queues == XdpQueues::kChannelOfCpu && facts_.channels.send < cpus) {
      const std::string text = absl::StrCat(driver_.name, " needs a channel for each of ", cpus,
                                            " CPUs, and it has ", facts_.channels.send);
      if (cpus > facts_.channels.most) return text;
      return WithRemedy(text, SetChannelsCommand(facts_, cpus));
    }
    if (driver_.needs_headroom && facts_.zero_copy_in_use &&
        (facts_.kernel < kHeadroomFromMetadata || !facts_.xdp_metadata)) {
      return absl::StrCat(driver_.name, " needs headroom, which for frames from a zero-copy port ",
                          "takes XDP metadata and Linux ",
                          absl::StrJoin(kHeadroomFromMetadata, "."));
    }
    return "";
  }

  void Forecast() {
    if (!plan_.refusal.empty() || !Physical()) return;
    const bool has_xdp = facts_.xdp_owner == XdpOwner::kSwitch;
    const bool gets_xdp = plan_.hook == Hook::kXdp;
    if (has_xdp != gets_xdp && facts_.running && MayHaveNativeXdp() &&
        (driver_.resets_link || !known_)) {
      plan_.forecasts.push_back(absl::StrCat(facts_.driver, known_ ? " resets" : " may reset",
                                             " the link when XDP is attached or ",
                                             "detached, so traffic stops for a second or more",
                                             gets_xdp ? "; --hook tc avoids that" : ""));
    }
    if (gets_xdp && !has_xdp && !xdp_ && !known_) {
      plan_.forecasts.push_back(absl::StrCat(
          "before Linux 6.3 only trying shows whether ", facts_.driver,
          " has XDP; if not, it gets ", plan_.generic_allowed ? "generic XDP" : "the tc hook"));
    }
    if (plan_.sockets.zero_copy != 0 && !driver_.zero_copy_needs.empty()) {
      plan_.forecasts.push_back(absl::StrCat("zero-copy takes ", driver_.zero_copy_needs));
    }
  }

  const DeviceFacts& facts_;
  const PortOptions& options_;
  const bool known_;
  const Driver driver_;
  std::optional<XdpFeatures> xdp_;  // As they are once the features that hide them are off.
  std::string no_xdp_;              // Why `auto` has come to the tc hook.
  DevicePlan plan_;
};

}  // namespace

DevicePlan PlanDevice(const DeviceFacts& facts, const PortOptions& options) {
  return Planner(facts, options).Plan();
}

bool MustBeOff(const std::string& feature, Hook hook) {
  // These keep frames from a switch, or merge them beyond repair.
  if (feature == "rx-vlan-filter" || feature == "rx-vlan-stag-filter" || feature == "rx-lro") {
    return true;
  }
  // XDP sees no stripped tag, and drivers refuse it while the device merges frames.
  return hook == Hook::kXdp && (StripsVlans(feature) || MergesFrames(feature));
}

uint32_t ConfiguredChannels(const DeviceFacts& facts) {
  const Driver* driver = FindDriver(facts.driver);
  const bool added = driver != nullptr && driver->xdp_queues == XdpQueues::kAddedPerCpu &&
                     facts.xdp_owner != XdpOwner::kNone &&
                     facts.channels.receive > facts.possible_cpus;
  return facts.channels.receive - (added ? facts.possible_cpus : 0);
}

std::string SetChannelsCommand(const DeviceFacts& facts, uint32_t channels) {
  const std::string start = absl::StrCat("ethtool -L ", facts.name);
  if (facts.channels.combined) return absl::StrCat(start, " combined ", channels);
  if (facts.kind == "veth") return absl::StrCat(start, " rx ", channels);
  return absl::StrCat(start, " rx ", channels, " tx ", channels);
}

}  // namespace flowtier
