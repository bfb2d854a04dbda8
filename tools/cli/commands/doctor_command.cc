#include "tools/cli/commands/doctor_command.h"

#include <algorithm>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "tools/cli/base/output.h"
#include "tools/doctor/kernel.h"

namespace flowtier::cli {
namespace {

using Json = nlohmann::ordered_json;

// Empty for a tier that any device can use.
std::string DevicesOf(const doctor::Findings& findings, const std::string& tier) {
  std::vector<std::string> names;
  for (const doctor::DeviceReport& device : findings.devices) {
    if (std::ranges::count(device.tiers, tier) != 0) names.push_back(device.name);
  }
  if (tier != "hw" && tier != "xdp") return "";
  if (!names.empty()) return ", for " + absl::StrJoin(names, ", ");
  return tier == "hw" ? ", but no device has hw-tc-offload on" : ", for a port with --hook xdp";
}

void PrintText(const doctor::Findings& findings, const std::string& daemon) {
  PrintLine(absl::StrCat("Linux ", findings.kernel, "; ", daemon));
  Table tiers({"TIER", "HERE"});
  for (const auto& [name, why_not] : findings.tiers) {
    tiers.Add({name, why_not.empty() ? "available" + DevicesOf(findings, name)
                                     : "unavailable: " + why_not});
  }
  PrintLine("");
  tiers.Print();
  Table devices({"DEVICE", "DRIVER", "MTU", "QUEUES", "PORT", "HOOK", "TIERS"});
  for (const doctor::DeviceReport& device : findings.devices) {
    devices.Add({device.name, device.driver, absl::StrCat(device.mtu), absl::StrCat(device.queues),
                 device.is_port ? "yes" : "no", device.hook, absl::StrJoin(device.tiers, ",")});
  }
  if (!findings.devices.empty()) {
    PrintLine("");
    devices.Print();
  }
  PrintLine("");
  for (const doctor::DeviceReport& device : findings.devices) {
    for (const std::string& note : device.notes) {
      PrintLine(absl::StrCat("note: ", device.name, ": ", note));
    }
  }
  for (const auto& [breaks, subject, text, remedy] : findings.all) {
    PrintLine(absl::StrCat(breaks ? "problem: " : "advice: ", subject, ": ", text));
    if (!remedy.empty()) PrintLine("  $ " + remedy);
  }
  if (findings.all.empty()) PrintLine("nothing to mend");
}

void PrintAsJson(const doctor::Findings& findings, const std::string& daemon) {
  Json report = {{"kernel", findings.kernel}, {"daemon", daemon}};
  for (const char* list : {"tiers", "devices", "findings"}) report[list] = Json::array();
  for (const auto& [name, why_not] : findings.tiers)
    report["tiers"].push_back(
        {{"name", name}, {"available", why_not.empty()}, {"reason", why_not}});
  for (const doctor::DeviceReport& device : findings.devices) {
    report["devices"].push_back({{"name", device.name},
                                 {"driver", device.driver},
                                 {"mtu", device.mtu},
                                 {"queues", device.queues},
                                 {"port", device.is_port},
                                 {"hook", device.hook},
                                 {"tiers", device.tiers},
                                 {"notes", device.notes}});
  }
  for (const auto& [breaks, subject, text, remedy] : findings.all) {
    report["findings"].push_back(
        {{"problem", breaks}, {"subject", subject}, {"text", text}, {"remedy", remedy}});
  }
  std::cout << report.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
}

}  // namespace

absl::Status Doctor(const absl::StatusOr<Client>& client, const doctor::DeviceQuestion& question,
                    bool json) {
  const absl::StatusOr<v1::GetStatusResponse> status =
      client.ok() ? client->GetStatus() : client.status();
  v1::ListPortsResponse ports;
  if (status.ok()) {
    ASSIGN_OR_RETURN(ports, client->ListPorts());
  }
  doctor::Findings findings;
  doctor::CheckKernel(status.ok() ? &*status : nullptr, findings);
  RETURN_IF_ERROR(doctor::CheckDevices(question, ports, findings));

  const std::string daemon =
      status.ok() ? "flowtierd " + status->version() : std::string(status.status().message());
  (json ? PrintAsJson : PrintText)(findings, daemon);
  const auto problems = std::ranges::count_if(findings.all, &doctor::Finding::breaks);
  if (problems == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("problems found: ", problems));
}

}  // namespace flowtier::cli
