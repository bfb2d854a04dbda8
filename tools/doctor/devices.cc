#include "tools/doctor/devices.h"

#include <sys/stat.h>
#include <linux/if.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "offload/ports/device_plan.h"
#include "offload/ports/inspector.h"
#include "tools/os/namespaces.h"

namespace flowtier::doctor {
namespace {

bool IsTheSwitchsOwn(const std::string& name) {
  return std::ranges::any_of(std::array{"ftp-", "fti-", "ftt-"},
                             [&](const char* prefix) { return absl::StartsWith(name, prefix); });
}

// A device's name may hold anything but a space, a slash or a colon.
std::string Quoted(const std::string& word) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_-./", c); };
  if (std::ranges::all_of(word, plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

// The command that changes a port, whoever owns it.
std::string PortCommand(const v1::PortState& port, absl::string_view verb) {
  return absl::StrCat("flowtier port ", verb, " ", Quoted(port.port().name()),
                      port.owner() == "cli" ? "" : " --owner " + Quoted(port.owner()));
}

PortOptions OptionsOf(const v1::PortState* port, const DeviceQuestion& question) {
  if (port != nullptr) {
    const v1::Port::Device& device = port->port().device();
    return {.hook = static_cast<Hook>(device.hook()), .zero_copy = device.zero_copy()};
  }
  const Hook hook = question.hook == "xdp"  ? Hook::kXdp
                    : question.hook == "tc" ? Hook::kTc
                                            : Hook::kAuto;
  return {.hook = hook, .zero_copy = question.zero_copy};
}

// A device, with what the daemon has made or would make of it.
struct Subject {
  Link link;
  const v1::PortState* port;  // Null for a device that is none.
  PortOptions options;
  DeviceFacts facts;
  DevicePlan plan;

  Hook GetHook() const {
    return port != nullptr ? static_cast<Hook>(port->status().hook()) : plan.hook;
  }
};

// Wraps a command that gives the device the MTU or channels in `changed`. Many drivers refuse those
// while they have an XDP program, so it comes off meanwhile. The port then gets back the options
// that it can still have.
std::string WithoutXdp(const Subject& subject, DeviceFacts changed, const std::string& command) {
  if (subject.port == nullptr || subject.GetHook() != Hook::kXdp || !subject.link.kind.empty()) {
    return command;
  }
  changed.xdp_owner = XdpOwner::kNone;
  const auto possible = [&](Hook hook, bool zero_copy) {
    return PlanDevice(changed, {.hook = hook, .zero_copy = zero_copy}).refusal.empty();
  };
  const bool xdp = subject.options.hook == Hook::kXdp && possible(Hook::kXdp, false);
  const bool zero_copy = subject.options.zero_copy;
  const std::string set = PortCommand(*subject.port, "set");
  return absl::StrCat(set, " --hook tc", zero_copy ? " --no-zero-copy" : "", " && ", command,
                      " && ", set, " --hook ", xdp ? "xdp" : "auto",
                      zero_copy && possible(subject.options.hook, true) ? " --zero-copy" : "");
}

// Empty if the device cannot have that MTU.
std::string RaiseMtuCommand(const Subject& subject, uint32_t mtu) {
  if (subject.link.max_mtu != 0 && mtu > subject.link.max_mtu) return "";
  DeviceFacts changed = subject.facts;
  changed.mtu = mtu;
  changed.channels.receive = ConfiguredChannels(subject.facts);
  return WithoutXdp(subject, changed,
                    absl::StrCat("ip link set ", Quoted(subject.link.name), " mtu ", mtu));
}

class Examiner {
 public:
  Examiner(Links& links, const Ethtool& ethtool, Findings& findings)
      : links_(links), inspector_(links, ethtool), namespaces_(links), findings_(findings) {}

  void SetInUse(bool xdp, bool zero_copy) {
    any_xdp_ = xdp;
    inspector_.SetXdpInUse(xdp);
    inspector_.SetZeroCopyInUse(zero_copy);
  }

  Subject Examine(const Link& link, const v1::PortState* port, const PortOptions& options) {
    Subject subject = {link, port, options, inspector_.Facts(link, options)};
    subject.plan = PlanDevice(subject.facts, options);
    const bool xdp = subject.GetHook() == Hook::kXdp;
    PortState state = {.mode = xdp ? PortMode::kDriver : PortMode::kPunt};
    inspector_.Inspect(link, subject.facts, subject.plan, state);
    Describe(subject, state);

    const absl::StatusOr<Link> peer =
        link.kind == "veth" ? links_.Get(link.peer, link.peer_namespace) : absl::UnknownError("");
    for (const std::string& warning : Warnings(subject, state)) Relay(true, link, peer, warning);
    if (any_xdp_ && peer.ok() && absl::StrContains(state.no_xdp_egress, "run `"))
      Relay(false, link, peer, "XDP cannot send to it: " + state.no_xdp_egress);
    if (state.nic.could_offload && Has("hw")) Relay(false, link, peer, state.nic.unusable);
    if (peer.ok()) CheckPeer(link, *peer, port != nullptr);
    if (xdp) CheckQueues(subject);
    if (port == nullptr) return subject;
    if ((link.flags & IFF_UP) == 0) {
      Add(true, link, "it is down", absl::StrCat("ip link set ", Quoted(link.name), " up"));
    } else if (!state.up && !peer.ok()) {
      Add(true, link, "it has no carrier", "");
    }
    if (port->status().mode() == "generic") {
      Add(false, link, "its driver has no XDP, and the generic kind is slower than tc",
          PortCommand(*port, "set") + " --hook tc");
    }
    return subject;
  }

 private:
  bool Has(absl::string_view tier) const {
    return std::ranges::any_of(findings_.tiers, [&](const TierReport& report) {
      return report.name == tier && report.why_not.empty();
    });
  }

  void Add(bool breaks, const Link& link, std::string text, std::string remedy) {
    findings_.all.push_back({breaks, link.name, std::move(text), std::move(remedy)});
  }

  // Only the daemon knows what the kernel answered when it tried what seemed possible.
  static std::vector<std::string> Warnings(const Subject& subject, const PortState& state) {
    if (subject.port == nullptr || !subject.plan.refusal.empty()) return state.warnings;
    const v1::PortStatus& status = subject.port->status();
    const bool failed = (subject.options.hook == Hook::kXdp && subject.GetHook() != Hook::kXdp) ||
                        (subject.options.zero_copy && status.mode() != "zero-copy");
    if (!failed) return state.warnings;
    return {status.warnings().begin(), status.warnings().end()};
  }

  std::vector<std::string> Notes(const Subject& subject) {
    if (subject.port != nullptr) {
      const auto& notices = subject.port->status().notices();
      return {notices.begin(), notices.end()};
    }
    std::vector<std::string> notes = subject.plan.notices;
    std::ranges::copy(subject.plan.forecasts, std::back_inserter(notes));
    if (!uses_) uses_ = inspector_.FindAddressUses().value_or(Inspector::AddressUses());
    if (const std::string use = inspector_.HostsUse(subject.link, *uses_).value_or("");
        !use.empty()) {
      notes.push_back("`port add` refuses it: " + HostUseRefusal(use));
    }
    return notes;
  }

  void Describe(const Subject& subject, const PortState& state) {
    const bool xdp = state.HookInForce() == Hook::kXdp;
    const bool refused = subject.port == nullptr && !subject.plan.refusal.empty();
    DeviceReport report = {.name = subject.link.name,
                           .driver = subject.facts.driver,
                           .mtu = subject.link.mtu,
                           .queues = state.queues,
                           .is_port = subject.port != nullptr,
                           .hook = refused ? "refused"
                                   : xdp   ? "xdp"
                                           : "tc",
                           .notes = Notes(subject)};
    for (const TierReport& tier : findings_.tiers) {
      const bool suits = tier.name == "hw" ? state.nic.unusable.empty() : tier.name != "xdp" || xdp;
      if (suits && tier.why_not.empty() && !refused) report.tiers.push_back(tier.name);
    }
    findings_.devices.push_back(std::move(report));
  }

  // Makes the command run in the namespace of a veth's peer. Empty if that cannot be found.
  std::string AtPeer(const Link& link, const std::string& command) {
    if (!link.peer_namespace) return command;
    struct stat file;
    if (fstat(namespaces_.Open(*link.peer_namespace).Get(), &file) != 0) return "";
    if (!paths_.contains(file.st_ino)) paths_ = os::NamespacePaths();
    return absl::StrCat("nsenter --net=", Quoted(paths_[file.st_ino]), " ", command);
  }

  // The daemon's own words, which are "TEXT; run `COMMAND`" and then where.
  void Relay(bool breaks, const Link& link, const absl::StatusOr<Link>& peer,
             const std::string& words) {
    const std::vector<std::string> parts = absl::StrSplit(words, absl::MaxSplits("; run `", 1));
    const bool in_guest = absl::StrContains(words, "in the guest");
    if (parts.size() == 1 || in_guest) return Add(breaks, link, words, "");
    const bool at_peer = peer.ok() && absl::StrContains(parts[1], " namespace");
    const std::string& name = at_peer ? peer->name : link.name;
    std::string command = parts[1].substr(0, parts[1].rfind('`'));
    if (Quoted(name) != name) absl::StrReplaceAll({{name, Quoted(name)}}, &command);
    if (at_peer) command = AtPeer(link, command);
    Add(breaks, link, command.empty() ? words : parts[0], command);
  }

  void CheckPeer(const Link& link, const Link& peer, bool is_port) {
    const auto set = [&](const Link& end, const std::string& setting) {
      const std::string command = absl::StrCat("ip link set ", Quoted(end.name), " ", setting);
      return &end == &peer ? AtPeer(link, command) : command;
    };
    if (is_port && (peer.flags & IFF_UP) == 0)
      Add(true, link, absl::StrCat("its veth peer ", peer.name, " is down"), set(peer, "up"));
    if (peer.mtu == link.mtu || link.mtu > FT_MAX_MTU) return;
    Add(true, link,
        absl::StrCat("its MTU is ", link.mtu, ", and its veth peer's ", peer.mtu,
                     ", so large frames are lost one way"),
        set(peer.mtu < link.mtu ? peer : link, absl::StrCat("mtu ", std::max(link.mtu, peer.mtu))));
  }

  // Advises as many as there are processors, short of what would cost the device its XDP hook.
  void CheckQueues(const Subject& subject) {
    const uint32_t queues = ConfiguredChannels(subject.facts);
    DeviceFacts changed = subject.facts;
    changed.name = Quoted(changed.name);
    changed.xdp_owner = XdpOwner::kNone;
    uint32_t& useful = changed.channels.receive;
    useful = std::min(changed.channels.most, std::thread::hardware_concurrency());
    while (useful > queues && PlanDevice(changed, subject.options).hook != Hook::kXdp) --useful;
    if (useful <= queues) return;
    Add(false, subject.link,
        absl::StrCat("it receives on ", queues, " of ", useful,
                     " possible queues, and each has one processor"),
        WithoutXdp(subject, changed, SetChannelsCommand(changed, useful)));
  }

  Links& links_;
  Inspector inspector_;
  NamespaceFinder namespaces_;
  std::map<uint64_t, std::string> paths_;
  std::optional<Inspector::AddressUses> uses_;
  Findings& findings_;
  bool any_xdp_ = false;
};

// What needs no look at a device, or has none to look at here, in which case `examined` is null.
void CheckPort(const v1::PortState& state, const Subject* examined, uint32_t largest_mtu,
               Findings& findings) {
  const v1::Port& port = state.port();
  const auto add = [&](bool breaks, const std::string& text, const std::string& remedy = "") {
    findings.all.push_back({breaks, port.name(), text, remedy});
  };
  if (port.has_device() && state.status().ifindex() == 0) {
    if (port.device().if_absent() == v1::IF_ABSENT_WAIT)
      return add(false, "the port waits for its device");
    return add(true, "the port's device is gone",
               absl::StrCat("flowtier port del --force ", Quoted(port.name()),
                            port.bridge() == "default" ? "" : " --bridge " + port.bridge()));
  }
  if (const uint32_t mtu = state.status().mtu(); mtu != 0 && mtu < largest_mtu) {
    add(false,
        absl::StrCat("its MTU is ", mtu, ", so it drops large frames from ports of bridge ",
                     port.bridge(), " that have ", largest_mtu),
        examined != nullptr ? RaiseMtuCommand(*examined, largest_mtu) : "");
  }
  if (examined != nullptr) return;
  for (const std::string& warning : state.status().warnings()) add(true, warning);
  if (!state.status().up() && state.status().warnings().empty()) add(true, "the port is down");
}

}  // namespace

absl::Status CheckDevices(const DeviceQuestion& question, const v1::ListPortsResponse& ports,
                          Findings& findings) {
  ASSIGN_OR_RETURN(Links links, Links::Open());
  ASSIGN_OR_RETURN(const Ethtool ethtool, Ethtool::Open());
  std::map<std::string, const v1::PortState*> by_name;
  std::map<std::string, uint32_t> largest_mtu;  // By bridge.
  bool any_xdp = question.hook == "xdp";
  bool any_zero_copy = question.zero_copy;
  for (const v1::PortState& state : ports.ports()) {
    by_name[state.port().name()] = &state;
    uint32_t& largest = largest_mtu[state.port().bridge()];
    largest = std::max(largest, state.status().mtu());
    any_xdp |= state.status().hook() == v1::HOOK_XDP;
    any_zero_copy |= state.port().device().zero_copy();
  }

  const bool all = question.names.empty();
  Examiner examiner(links, ethtool, findings);
  examiner.SetInUse(any_xdp, any_zero_copy);
  std::map<std::string, Subject> examined;
  for (const std::string& name : all ? links.Names() : question.names) {
    const absl::StatusOr<Link> link = links.Get(name);
    const v1::PortState* port = by_name.contains(name) ? by_name[name] : nullptr;
    // It is an internal port's other end, or the daemon is in another namespace.
    if (port != nullptr && (!link.ok() || link->ifindex != int(port->status().ifindex()))) continue;
    if (all && (!link.ok() || !link->ethernet || IsTheSwitchsOwn(name))) continue;
    RETURN_IF_ERROR(WithContext(link.status(), name));
    if (!link->ethernet) return absl::InvalidArgumentError(name + " is not an Ethernet device");
    examined.emplace(name, examiner.Examine(*link, port, OptionsOf(port, question)));
  }
  for (const auto& [name, state] : by_name) {
    if (!all && std::ranges::count(question.names, name) == 0) continue;
    CheckPort(*state, examined.contains(name) ? &examined.at(name) : nullptr,
              largest_mtu[state->port().bridge()], findings);
  }
  return absl::OkStatus();
}

}  // namespace flowtier::doctor
