// Any bytes as the updates that ovsdb-server sends.

#include "absl/strings/str_cat.h"
#include "controller/frontend/ovsdb/report.h"
#include "tests/fuzz/target.h"

namespace flowtier {

void Fuzz(absl::string_view input) {
  ovsdb::Replica replica;
  JsonSplitter splitter(input.size());
  while (const size_t length = splitter.Split(input).value_or(0)) {
    const Json update = Json::parse(input.substr(0, length), nullptr, /*allow_exceptions=*/false);
    if (update.is_discarded()) break;
    input.remove_prefix(length);
    replica.Update(update, ovsdb::IsStatusColumn);
    const ovsdb::Plan plan = ovsdb::Plan::Of(replica);
    for (const ovsdb::BridgePlan& bridge : plan.bridges) {
      Require(bridge.settings.versions != 0, "a bridge speaks some version");
      for (const ovsdb::ControllerPlan& controller : bridge.controllers)
        std::ignore = Endpoint::Parse(controller.settings.session.target, 1, "/run");
    }
    ovsdb::LogLines::Of(plan);
  }
}

std::string MakeSeed(std::mt19937_64& random) {
  constexpr std::array kInterfaces = {
      R"("type":"vxlan","options":["map",[["key","flow"],["remote_ip","fd00::1"]]],"bfd":["map",[["enable","true"],["mult","3"]]])",
      R"("type":"internal","mac":"02:00:00:00:00:01","mtu_request":9000,"ofport_request":7)",
      R"("type":"patch","options":["map",[["peer","other"]]],"ofport":-1)"};
  return absl::StrCat(
      R"({"Open_vSwitch":{"o":{"new":{"bridges":["uuid","b"],"next_cfg":1,"ssl":["set",[]]}}},)",
      R"("Bridge":{"b":{"new":{"name":"br0","ports":["set",[["uuid","p"]]],"controller":["uuid","c"],"protocols":"OpenFlow13",)",
      R"("flow_tables":["map",[[3,["uuid","t"]]]],"other_config":["map",[["datapath-id","0xab"],["hwaddr","2:0:0:0:0:1"]]]}}},)",
      R"("Controller":{"c":{"new":{"target":"ptcp:6653:[::1]","inactivity_probe":1}}},"Flow_Table":{"t":{"new":{"name":"acl"}}},)",
      R"("Datapath":{"d":{"new":{"ct_zones":["map",[[5,["uuid","z"]]]]}}},"CT_Zone":{"z":{"new":{"limit":9}}},)",
      R"("Port":{"p":{"new":{"interfaces":["uuid","i"],"tag":5,"trunks":["set",[1,2]],"vlan_mode":"native-untagged"}}},)",
      R"("Interface":{"i":{"new":{"name":"i",)", kInterfaces[random() % kInterfaces.size()],
      R"(}}}}{"Port":{"p":{"old":{}}}})");
}

}  // namespace flowtier
