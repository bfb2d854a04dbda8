// OpenFlow's flow mods up to their barrier, beside Open vSwitch with its userspace datapath.

#include <iostream>

#include "absl/strings/str_format.h"
#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/control.h"
#include "controller/frontend/stream/endpoint.h"
#include "controller/frontend/stream/stream.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "tests/lab/open_vswitch.h"
#include "tools/bench/controller/measures.h"
#include "tools/bench/controller/site.h"
#include "tools/bench/flows.h"

namespace flowtier::bench {
namespace {

using openflow::Type;
using openflow::Writer;

constexpr uint32_t kFlowMods = 100'000;
constexpr auto kVersion = openflow::Version::k15;

// As OVN's are: in many tables, on a datapath's number, a register and an address.
absl::Status WriteFlowMod(uint32_t number, std::string& out) {
  const int table = static_cast<int>(number % 40);
  ASSIGN_OR_RETURN(
      const RuleSpec rule,
      ParseRule(absl::StrFormat(
          "metadata=%d,reg14=%d,ip,nw_dst=%s actions=set_field:%d->reg15,resubmit(,%d)",
          number % 97, number % 13, Source(number), number % 1000, table + 1)));
  WriteMessage(out, kVersion, Type::kFlowMod, 0, [&](Writer& body) {
    body.U64(number)
        .U64(0)
        .U8(table)
        .Zeros(5)
        .U16(100)
        .U32(openflow::kNoBuffer)
        .U64(UINT64_MAX)
        .Zeros(4);
    WriteOxmMatch(body, rule.match.Terms(), kVersion);
    WriteInstructions(body, rule.actions, kVersion, rule.match);
  });
  return absl::OkStatus();
}

absl::StatusOr<std::string> Requests(bool bundled) {
  constexpr uint16_t kCommit = 4;
  std::string all;
  openflow::WriteHello(all, BitOf(kVersion));
  for (uint32_t number = 0; number < kFlowMods; ++number) {
    std::string mod;
    RETURN_IF_ERROR(WriteFlowMod(number, bundled ? mod : all));
    if (bundled)
      WriteMessage(all, kVersion, Type::kBundleAdd, 0,
                   [&](Writer& body) { body.Zeros(8).Bytes(mod); });
  }
  if (bundled)
    WriteMessage(all, kVersion, Type::kBundleControl, 0,
                 [](Writer& body) { body.U32(0).U16(kCommit).U16(0); });
  WriteMessage(all, kVersion, Type::kBarrierRequest, 0, [](Writer&) {});
  return all;
}

absl::Status SendAndAwaitBarrier(const std::string& path, const std::string& requests) {
  ASSIGN_OR_RETURN(const SocketAddress address, Endpoint{.path = path}.Resolve());
  Descriptor connection(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (connect(connection.Get(), address.Get(), address.length) != 0)
    return SystemError("connect to " + path);
  const Doorbell never;
  Stream stream(std::move(connection), never);
  stream.Output() = requests;
  for (;;) {
    ASSIGN_OR_RETURN(const size_t length, openflow::Message::Split(stream.Input()));
    if (length == 0) {
      RETURN_IF_ERROR(stream.Wait(absl::Seconds(1)));
      RETURN_IF_ERROR(stream.Exchange().status());
      continue;
    }
    ASSIGN_OR_RETURN(const openflow::Message reply,
                     openflow::Message::Parse(stream.Input().substr(0, length)));
    if (reply.type == Type::kError) return absl::DataLossError("a flow mod has been refused");
    if (reply.type == Type::kBarrierReply) return absl::OkStatus();
    stream.Consume(length);
  }
}

absl::Status TimeFlowMods(const std::string& vswitchd, const std::string& requests,
                          std::vector<double>& times) {
  ASSIGN_OR_RETURN(const lab::Namespace ns, lab::Namespace::Create());
  ASSIGN_OR_RETURN(
      const lab::OpenVswitch ovs,
      lab::OpenVswitch::Start(
          ns, "add-br br0 -- set bridge br0 datapath_type=netdev fail_mode=secure", vswitchd));
  RETURN_IF_ERROR(Time(times, [&] { return SendAndAwaitBarrier(ovs.Path("br0.mgmt"), requests); }));
  ASSIGN_OR_RETURN(const std::string total, ovs.Run({"ovs-ofctl", "dump-aggregate", "br0"}));
  return total.ends_with(absl::StrCat("flow_count=", kFlowMods, "\n"))
             ? absl::OkStatus()
             : absl::DataLossError("rules are missing: " + total);
}

}  // namespace

absl::Status MeasureFlowMods(const Sizes& sizes) {
  ASSIGN_OR_RETURN(const std::string ours, lab::OpenVswitch::Flowtier());
  for (const bool bundled : {false, true}) {
    ASSIGN_OR_RETURN(const std::string requests, Requests(bundled));
    std::vector<double> flowtier;
    std::vector<double> ovs;
    for (int round = 0; round < sizes.rounds; ++round) {
      RETURN_IF_ERROR(TimeFlowMods(ours, requests, flowtier));
      RETURN_IF_ERROR(TimeFlowMods(lab::OpenVswitch::kUserspace, requests, ovs));
    }
    std::cout << absl::StreamFormat(
        "%d flow mods %s take %s ms up to their barrier, which is %s times as fast as Open "
        "vSwitch.\n",
        kFlowMods, bundled ? "in a bundle" : "in a row", Summary(flowtier),
        Summary(Ratios(ovs, flowtier)));
  }
  return absl::OkStatus();
}

}  // namespace flowtier::bench
