#include "tools/doctor/devices.h"

#include <sys/stat.h>
#include <linux/if.h>

#include <algorithm>
#include <map>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "datapath/status_macros.h"
#include "offload/ports/inspector.h"
#include "tools/lab/namespace_paths.h"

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

class Examiner {
 public:
  Examiner(Links& links, const Ethtool& ethtool, Findings& findings)
      : links_(links),
        ethtool_(ethtool),
        inspector_(links, ethtool),
        namespaces_(links),
        findings_(findings) {}

  // `port` is null for a device that is none.
  void Examine(const Link& link, const v1::PortState* port, const std::string& hook, bool any_xdp) {
    const std::optional<XdpFeatures> features = links_.GetXdpFeatures(link.ifindex);
    const bool native = link.kind.empty() && (!features || features->redirect);
    const bool xdp = port != nullptr ? port->status().hook() == v1::HOOK_XDP
                                     : hook == "xdp" || (hook == "auto" && native);
    PortState state = {.mode = xdp ? PortMode::kDriver : PortMode::kPunt};
    inspector_.SetXdpInUse(any_xdp);
    inspector_.Inspect(link, state);
    Describe(link, state, port != nullptr);

    const absl::StatusOr<Link> peer =
        link.kind == "veth" ? links_.Get(link.peer, link.peer_namespace) : absl::UnknownError("");
    const bool daemon_mends_stripping =
        port == nullptr &&
        ethtool_.ChangeableFeatures(link.name).value_or(Features()).contains("rx-vlan-hw-parse");
    for (const std::string& warning : state.warnings) {
      if (!daemon_mends_stripping || !absl::StrContains(warning, "stripping"))
        Relay(true, link, peer, warning);
    }
    if (any_xdp && absl::StrContains(state.no_xdp_egress, "run `"))
      Relay(false, link, peer, "XDP cannot send to it: " + state.no_xdp_egress);
    if (state.nic.could_offload && Has("hw")) Relay(false, link, peer, state.nic.unusable);
    if (peer.ok()) CheckPeer(link, *peer, port != nullptr);
    if (xdp) CheckQueues(link, state.queues);
    if (port == nullptr) return;
    if ((link.flags & IFF_UP) == 0) {
      Add(true, link, "it is down", absl::StrCat("ip link set ", Quoted(link.name), " up"));
    } else if (!state.up && !peer.ok()) {
      Add(true, link, "it has no carrier", "");
    }
    if (port->status().mode() == "generic") {
      Add(false, link, "its driver has no XDP, and the generic kind is slower than tc",
          absl::StrCat("flowtier port set ", Quoted(link.name), " --hook tc"));
    }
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

  void Describe(const Link& link, const PortState& state, bool is_port) {
    const bool xdp = state.HookInForce() == Hook::kXdp;
    DeviceReport report = {link.name, ethtool_.Driver(link.name), link.mtu, state.queues,
                           is_port,   xdp ? "xdp" : "tc"};
    for (const TierReport& tier : findings_.tiers) {
      const bool suits = tier.name == "hw" ? state.nic.unusable.empty() : tier.name != "xdp" || xdp;
      if (suits && tier.why_not.empty()) report.tiers.push_back(tier.name);
    }
    findings_.devices.push_back(std::move(report));
  }

  // Makes the command run in the namespace of a veth's peer. Empty if that cannot be found.
  std::string AtPeer(const Link& link, const std::string& command) {
    if (!link.peer_namespace) return command;
    struct stat file;
    if (fstat(namespaces_.Open(*link.peer_namespace).Get(), &file) != 0) return "";
    if (!paths_.contains(file.st_ino)) paths_ = lab::NamespacePaths();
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

  void CheckQueues(const Link& link, uint32_t queues) {
    const uint32_t useful = std::min(link.rx_queues, std::thread::hardware_concurrency());
    if (queues >= useful) return;
    Add(false, link,
        absl::StrCat("it receives on ", queues, " of ", useful,
                     " possible queues, and each has one processor"),
        absl::StrCat("ethtool -L ", Quoted(link.name), link.kind == "veth" ? " rx " : " combined ",
                     useful));
  }

  Links& links_;
  const Ethtool& ethtool_;
  Inspector inspector_;
  NamespaceFinder namespaces_;
  std::map<uint64_t, std::string> paths_;
  Findings& findings_;
};

// What needs no look at a device, or has none to look at here.
void CheckPort(const v1::PortState& state, bool examined, uint32_t largest_mtu,
               Findings& findings) {
  const v1::Port& port = state.port();
  const auto add = [&](bool breaks, const std::string& text, const std::string& remedy = "") {
    findings.all.push_back({breaks, port.name(), text, remedy});
  };
  if (port.has_device() && state.status().ifindex() == 0) {
    return add(true, "the port's device is gone",
               absl::StrCat("flowtier port del --force ", Quoted(port.name()),
                            port.bridge() == "default" ? "" : " --bridge " + port.bridge()));
  }
  if (const uint32_t mtu = state.status().mtu(); mtu != 0 && mtu < largest_mtu) {
    add(false,
        absl::StrCat("its MTU is ", mtu, ", so it drops large frames from ports of bridge ",
                     port.bridge(), " that have ", largest_mtu),
        examined ? absl::StrCat("ip link set ", Quoted(port.name()), " mtu ", largest_mtu) : "");
  }
  if (examined) return;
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
  for (const v1::PortState& state : ports.ports()) {
    by_name[state.port().name()] = &state;
    uint32_t& largest = largest_mtu[state.port().bridge()];
    largest = std::max(largest, state.status().mtu());
    any_xdp |= state.status().hook() == v1::HOOK_XDP;
  }

  const bool all = question.names.empty();
  Examiner examiner(links, ethtool, findings);
  std::set<std::string> examined;
  for (const std::string& name : all ? links.Names() : question.names) {
    const absl::StatusOr<Link> link = links.Get(name);
    const v1::PortState* port = by_name.contains(name) ? by_name[name] : nullptr;
    // It is an internal port's other end, or the daemon is in another namespace.
    if (port != nullptr && (!link.ok() || link->ifindex != int(port->status().ifindex()))) continue;
    if (all && (!link.ok() || !link->ethernet || IsTheSwitchsOwn(name))) continue;
    RETURN_IF_ERROR(WithContext(link.status(), name));
    if (!link->ethernet) return absl::InvalidArgumentError(name + " is not an Ethernet device");
    examiner.Examine(*link, port, question.hook, any_xdp);
    examined.insert(name);
  }
  for (const auto& [name, state] : by_name) {
    if (!all && std::ranges::count(question.names, name) == 0) continue;
    CheckPort(*state, examined.contains(name), largest_mtu[state->port().bridge()], findings);
  }
  return absl::OkStatus();
}

}  // namespace flowtier::doctor
