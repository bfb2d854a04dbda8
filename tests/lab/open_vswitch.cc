#include "tests/lab/open_vswitch.h"

#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"

namespace flowtier::lab {

absl::StatusOr<OpenVswitch> OpenVswitch::Start(const Namespace& ns, const std::string& setup,
                                               bool kernel_datapath) {
  ASSIGN_OR_RETURN(TempDir dir, TempDir::Create());
  const std::string database = dir.path() + "/conf.db";
  const std::string socket = dir.path() + "/db.sock";
  OpenVswitch self(ns, std::move(dir));
  os::Argv create = {"ovsdb-tool", "create", database};
  if (const char* schema = std::getenv("OVS_SCHEMA")) create.emplace_back(schema);
  RETURN_IF_ERROR(self.Run(create).status());
  RETURN_IF_ERROR(self.Launch({"ovsdb-server", database, "--remote=punix:" + socket}));
  if (!os::WaitFor([&] { return std::filesystem::exists(socket); })) {
    return absl::DeadlineExceededError("ovsdb-server does not listen");
  }
  os::Argv vswitchd = {"ovs-vswitchd", "--pidfile"};
  if (!kernel_datapath) vswitchd.emplace_back("--disable-system");
  RETURN_IF_ERROR(self.Launch(vswitchd));
  RETURN_IF_ERROR(self.Run(absl::StrSplit("ovs-vsctl --retry -- init -- " + setup, ' ')).status());
  return self;
}

absl::StatusOr<std::string> OpenVswitch::Run(const os::Argv& argv, const std::string& input) const {
  return ns_->Output(argv, {.input = input, .env = Environment(), .timeout = 10 * os::kPatience});
}

std::vector<std::string> OpenVswitch::Environment() const {
  const std::string& dir = dir_.path();
  return {"OVS_RUNDIR=" + dir, "OVS_DBDIR=" + dir, "OVS_LOGDIR=" + dir, "OVS_SYSCONFDIR=" + dir};
}

absl::Status OpenVswitch::Launch(const os::Argv& argv) {
  ASSIGN_OR_RETURN(os::Process daemon, ns_->Start(argv, {.env = Environment()}));
  daemons_.push_back(std::move(daemon));
  return absl::OkStatus();
}

}  // namespace flowtier::lab
