#include "tests/lab/open_vswitch.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/daemon.h"

namespace flowtier::lab {

absl::StatusOr<std::string> OpenVswitch::Flowtier() {
  ASSIGN_OR_RETURN(const std::filesystem::path daemon, FindDaemon());
  return os::FindProgram(daemon.parent_path() / "flowtier-vswitchd");
}

absl::StatusOr<OpenVswitch> OpenVswitch::Start(const Namespace& ns, const std::string& setup,
                                               const std::string& vswitchd) {
  ASSIGN_OR_RETURN(TempDir dir, TempDir::Create());
  OpenVswitch self(ns, std::move(dir));
  ASSIGN_OR_RETURN(os::Process database, self.StartDatabase("db", std::getenv("OVS_SCHEMA")));
  self.daemons_.push_back(std::move(database));
  ASSIGN_OR_RETURN(os::Process daemon, self.Launch(absl::StrSplit(vswitchd + " --pidfile", ' ')));
  self.daemons_.push_back(std::move(daemon));
  RETURN_IF_ERROR(
      self.Run(absl::StrSplit("ovs-vsctl --retry --timeout=60 -- init -- " + setup, ' ')).status());
  return self;
}

absl::Status OpenVswitch::ApplyOvn(const os::Argv& network,
                                   const std::vector<std::string>& ports) const {
  ASSIGN_OR_RETURN(const std::string northd, os::FindProgram("ovn-northd"));
  const std::string schemas =
      std::filesystem::canonical(northd).parent_path() / "../share/ovn/ovn-";
  ASSIGN_OR_RETURN(const os::Process north,
                   StartDatabase("ovnnb_db", (schemas + "nb.ovsschema").c_str()));
  ASSIGN_OR_RETURN(const os::Process south,
                   StartDatabase("ovnsb_db", (schemas + "sb.ovsschema").c_str()));
  RETURN_IF_ERROR(Run({"ovs-vsctl", "set", "Open_vSwitch", ".", "external_ids:system-id=one",
                       "external_ids:ovn-encap-type=geneve", "external_ids:ovn-encap-ip=127.0.0.1",
                       "external_ids:ovn-remote=unix:" + Path("ovnsb_db.sock")})
                      .status());
  ASSIGN_OR_RETURN(const os::Process compiler, Launch({northd}));
  os::Argv command = {"ovn-nbctl", "--wait=sb"};
  command.insert(command.end(), network.begin(), network.end());
  RETURN_IF_ERROR(Run(command).status());
  // Not sooner, since it may crash on an empty southbound database.
  ASSIGN_OR_RETURN(const os::Process controller, Launch({"ovn-controller"}));
  for (const std::string& port : ports)
    RETURN_IF_ERROR(
        Run({"ovn-nbctl", "wait-until", "Logical_Switch_Port", port, "up=true"}).status());
  return Run({"ovn-nbctl", "--wait=hv", "sync"}).status();
}

// With no schema, the one that the tools expect.
absl::StatusOr<os::Process> OpenVswitch::StartDatabase(const std::string& name,
                                                       const char* schema) const {
  const std::string socket = Path(name + ".sock");
  os::Argv create = {"ovsdb-tool", "create", Path(name)};
  if (schema != nullptr) create.emplace_back(schema);
  RETURN_IF_ERROR(Run(create).status());
  ASSIGN_OR_RETURN(os::Process server,
                   Launch({"ovsdb-server", Path(name), "--remote=punix:" + socket}));
  if (os::WaitFor([&] { return std::filesystem::exists(socket); })) return server;
  return absl::DeadlineExceededError("ovsdb-server does not listen");
}

absl::StatusOr<std::string> OpenVswitch::Run(const os::Argv& argv, const std::string& input) const {
  return ns_->Output(argv, {.input = input, .env = Environment(), .timeout = 10 * os::kPatience});
}

std::vector<std::string> OpenVswitch::Environment() const {
  const std::string& dir = dir_.path();
  return {"OVS_RUNDIR=" + dir, "OVS_DBDIR=" + dir, "OVS_LOGDIR=" + dir, "OVS_SYSCONFDIR=" + dir,
          "OVN_RUNDIR=" + dir};
}

absl::StatusOr<os::Process> OpenVswitch::Launch(const os::Argv& argv) const {
  return ns_->Start(argv, {.env = Environment()});
}

}  // namespace flowtier::lab
