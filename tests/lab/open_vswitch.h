// An Open vSwitch of one's own, in a lab namespace and a private directory.
//
// Its programs must be on PATH. $OVS_SCHEMA names its schema, if that is not where they expect it.

#ifndef FLOWTIER_TESTS_LAB_OPEN_VSWITCH_H_
#define FLOWTIER_TESTS_LAB_OPEN_VSWITCH_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"
#include "tests/lab/temp_dir.h"

namespace flowtier::lab {

class OpenVswitch {
 public:
  // Commands to take for `vswitchd`.
  static constexpr const char* kUserspace = "ovs-vswitchd --disable-system";
  static constexpr const char* kKernel = "ovs-vswitchd";
  static absl::StatusOr<std::string> Flowtier();

  // `setup` is commands for ovs-vsctl, with single spaces between the words. `ns` must outlive it.
  static absl::StatusOr<OpenVswitch> Start(const Namespace& ns, const std::string& setup,
                                           const std::string& vswitchd = kUserspace);

  // Runs one of its tools, which must succeed, and returns the output.
  absl::StatusOr<std::string> Run(const os::Argv& argv, const std::string& input = "") const;

  // Runs OVN until it has programmed br-int with a logical network, given as commands for
  // ovn-nbctl.
  absl::Status ApplyOvn(const os::Argv& network, const std::vector<std::string>& ports) const;

  std::string Path(const std::string& name) const { return dir_.path() + "/" + name; }
  std::vector<pid_t> Processes() const { return {daemons_[0].pid(), daemons_[1].pid()}; }

 private:
  OpenVswitch(const Namespace& ns, TempDir dir) : ns_(&ns), dir_(std::move(dir)) {}

  std::vector<std::string> Environment() const;
  absl::StatusOr<os::Process> Launch(const os::Argv& argv) const;
  absl::StatusOr<os::Process> StartDatabase(const std::string& name, const char* schema) const;

  const Namespace* ns_;
  TempDir dir_;
  std::vector<os::Process> daemons_;
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_OPEN_VSWITCH_H_
