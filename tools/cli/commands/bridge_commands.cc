#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/labels.h"

namespace flowtier::cli {
namespace {

void PrintNothing(const v1::WriteResponse& /*reply*/) {}

void PrintBridges(const v1::ListBridgesResponse& reply) {
  Table table({"NAME", "PORTS", "RULES", "OWNER", "LABELS"});
  for (const v1::BridgeState& state : reply.bridges()) {
    table.Add({state.bridge().name(), absl::StrCat(state.ports()), absl::StrCat(state.rules()),
               state.owner(), FormatLabels(state.bridge().labels())});
  }
  table.Print();
}

}  // namespace

absl::Status Apply(const BridgeFlags& flags, v1::Bridge& bridge) {
  if (flags.mac_ageing) bridge.set_mac_ageing_seconds(*flags.mac_ageing);
  if (flags.mac_table_size) bridge.set_mac_table_size(*flags.mac_table_size);
  if (flags.snooping) {
    bridge.set_multicast_snooping(flags.snooping == "off"  ? v1::Bridge::SNOOPING_OFF
                                  : flags.snooping == "on" ? v1::Bridge::SNOOPING_ON
                                                           : v1::Bridge::SNOOPING_STRICT);
  }
  return SetLabels(flags.labels, *bridge.mutable_labels());
}

absl::Status AddBridge(const Context& context, const std::string& name, const BridgeFlags& flags,
                       bool may_exist) {
  v1::WriteRequest request = context.NewWrite();
  v1::Update& update = *request.add_updates();
  v1::Bridge& bridge =
      *(may_exist ? update.mutable_upsert() : update.mutable_insert())->mutable_bridge();
  bridge.set_name(name);
  if (may_exist) {
    ASSIGN_OR_RETURN(const v1::ListBridgesResponse existing, context.client.ListBridges());
    for (const v1::BridgeState& state : existing.bridges()) {
      if (state.bridge().name() == name) bridge = state.bridge();
    }
  }
  RETURN_IF_ERROR(Apply(flags, bridge));
  return context.Show(context.Write(request), PrintNothing);
}

absl::Status DeleteBridge(const Context& context, const std::string& name) {
  v1::WriteRequest request = context.NewWrite();
  request.add_updates()->mutable_delete_()->mutable_bridge()->set_name(name);
  return context.Show(context.Write(request), PrintNothing);
}

absl::Status ListBridges(const Context& context) {
  v1::ListBridgesRequest request;
  request.set_owner(context.listed_owner());
  return context.Show(context.client.ListBridges(request), PrintBridges);
}

}  // namespace flowtier::cli
