#include "tools/cli/commands/port_text.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/model/types.h"
#include "datapath/text/values.h"
#include "tools/cli/base/output.h"
#include "tools/cli/commands/rates.h"
#include "tools/cli/commands/tunnels.h"

namespace flowtier::cli {
namespace {

std::string FormatVlans(const v1::Port& port) {
  std::vector<std::string> ranges;
  for (int first = 0, last = 0; first < port.trunks_size(); first = ++last) {
    while (last + 1 < port.trunks_size() && port.trunks(last + 1) == port.trunks(last) + 1) ++last;
    ranges.push_back(
        absl::StrCat(port.trunks(first), last > first ? absl::StrCat("-", port.trunks(last)) : ""));
  }
  const std::string trunks = ranges.empty() ? "" : "trunks=" + absl::StrJoin(ranges, ",");
  return port.has_tag() ? absl::StrCat("tag=", port.tag(), trunks.empty() ? "" : ",", trunks)
                        : trunks;
}

bool HasHook(const v1::Port& port) { return !port.has_patch() && !port.has_tunnel(); }

const char* LinkState(const v1::PortState& state) {
  if (state.status().ifindex() == 0 && !state.port().has_patch()) return "missing";
  return state.status().up() ? "up" : "down";
}

// A container's owner is mostly its id, so its name says more.
std::string ShortOwner(const v1::PortState& state) {
  constexpr size_t kWidth = 30;
  const auto& labels = state.port().labels();
  const auto pod = labels.find("cni.pod");
  const std::string& name = pod != labels.end() ? pod->second : state.owner();
  if (name.size() <= kWidth) return name;
  // The end tells a deployment's pods apart.
  std::string head = name.substr(0, kWidth - 8), tail = name.substr(name.size() - 5);
  while (!IsUtf8(head)) head.pop_back();
  while (!IsUtf8(tail)) tail.erase(0, 1);
  return absl::StrCat(head, "...", tail);
}

}  // namespace

std::string FormatPortNumber(uint32_t number) {
  return number == Raw(kLocalPort) ? "LOCAL" : absl::StrCat(number);
}

const char* HookName(v1::Hook hook) {
  return hook == v1::HOOK_XDP ? "xdp" : hook == v1::HOOK_TC ? "tc" : "auto";
}

const char* FailName(v1::FailMode mode) { return mode == v1::FAIL_MODE_HOST ? "host" : "drop"; }

const char* TypeName(const v1::Port& port) {
  if (port.has_tunnel()) return TunnelName(port.tunnel());
  if (port.device().has_bond()) return "bond";
  return port.has_patch() ? "patch" : port.has_internal() ? "internal" : "device";
}

void PrintNotices(const v1::PortState& state) {
  for (const std::string& notice : state.status().notices()) {
    PrintDiagnostic(absl::StrCat("note: ", state.port().name(), ": ", notice));
  }
}

void PrintWarnings(const v1::PortState& state) {
  for (const std::string& warning : state.status().warnings()) {
    PrintDiagnostic(absl::StrCat("warning: ", state.port().name(), ": ", warning));
  }
  PrintNotices(state);
}

void PrintPorts(const v1::ListPortsResponse& reply) {
  Table table({"BRIDGE", "NUMBER", "NAME", "TYPE", "STATE", "HOOK", "RECEIVED", "SENT", "OWNER"});
  for (const v1::PortState& state : reply.ports()) {
    const v1::Port& port = state.port();
    const v1::PortStatus& status = state.status();
    table.Add({port.bridge(), FormatPortNumber(status.number()), port.name(), TypeName(port),
               LinkState(state), HasHook(port) ? HookName(status.hook()) : "",
               absl::StrCat(status.received().packets()), absl::StrCat(status.sent_packets()),
               ShortOwner(state)});
  }
  table.Print();
  for (const v1::PortState& state : reply.ports()) PrintWarnings(state);
}

void PrintPort(const v1::PortState& state) {
  const auto print = [](absl::string_view name, const auto&... parts) {
    if (const std::string text = absl::StrCat(parts...); !text.empty())
      PrintLine(absl::StrFormat("%-9s %s", absl::StrCat(name, ":"), text));
  };
  const v1::Port& port = state.port();
  const v1::PortStatus& status = state.status();
  print("name", port.name());
  print("bridge", port.bridge());
  print("number", FormatPortNumber(status.number()));
  print("owner", state.owner());
  print("type", port.has_tunnel() ? FormatTunnel(port.tunnel()) : TypeName(port));
  print("peer", port.patch().peer());
  print("state", LinkState(state));
  print("bfd", status.bfd().state());
  if (HasHook(port)) {
    print("hook", HookName(status.hook()));
    print("fail",
          FailName(port.has_internal() ? port.internal().fail_mode() : port.device().fail_mode()));
    print("mtu", status.mtu());
  }
  print("mac", text::FormatMac(port.internal().mac()));
  if (port.device().if_absent() != v1::IF_ABSENT_REFUSE)
    print("absent", port.device().if_absent() == v1::IF_ABSENT_WAIT ? "wait" : "delete");
  if (const v1::Port::Bond& bond = port.device().bond(); port.device().has_bond()) {
    print("mode", bond.mode() == v1::Port::Bond::MODE_LACP ? "lacp" : "active-backup",
          bond.fast_lacp() ? "-fast" : "");
  }
  for (const v1::MemberStatus& member : status.members())
    print("member", member.name(),
          member.active() ? ", active"
          : member.up()   ? ", standby"
                          : ", down");
  print("police", FormatPolicing(port.policing()));
  print("max-rate", FormatKilobits(port.shaping().max_kbps()));
  for (const auto& queue : port.shaping().queues()) print("queue", FormatQueue(queue));
  print("groups", port.multicast_router() ? "all, as a multicast router" : "");
  print("misses", status.mode());
  print("vlans", FormatVlans(port));
  print("received", status.received().packets(), " packets, ", status.received().bytes(),
        " bytes, ", status.receive_drops(), " dropped, ", status.receive_errors(), " errors");
  print("sent", status.sent_packets(), " packets, ", status.sent_bytes(), " bytes, ",
        status.send_drops(), " dropped, ", status.send_errors(), " errors");
  const std::map<std::string, std::string> labels(port.labels().begin(), port.labels().end());
  for (const auto& [key, value] : labels) print("label", key, "=", value);
  PrintWarnings(state);
}

}  // namespace flowtier::cli
