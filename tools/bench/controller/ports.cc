// Adding ports, beside Open vSwitch with its userspace datapath.

#include <filesystem>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/open_vswitch.h"
#include "tools/bench/controller/measures.h"
#include "tools/bench/controller/site.h"

namespace flowtier::bench {
namespace {

absl::Status AddWithOvs(const lab::OpenVswitch& ovs, absl::Span<const std::string> ports) {
  os::Argv argv = {"ovs-vsctl"};
  for (const std::string& port : ports) argv.insert(argv.end(), {"--", "add-port", "br0", port});
  return ovs.Run(argv).status();
}

struct PortTimes {
  std::vector<double> one;  // Each round's median.
  std::vector<double> many;
};

// Each round has a switch and devices of its own.
absl::Status AddPorts(const Sizes& sizes, bool with_ovs, PortTimes& times) {
  constexpr int kOneByOne = 20;
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  ASSIGN_OR_RETURN(const std::filesystem::path daemon, lab::FindDaemon());
  const std::string cli = daemon.parent_path() / "../tools/cli/flowtier";
  std::optional<lab::OpenVswitch> ovs;
  if (with_ovs) {
    ASSIGN_OR_RETURN(ovs, lab::OpenVswitch::Start(
                              site->Near(), "add-br br0 -- set bridge br0 datapath_type=netdev"));
  }
  ASSIGN_OR_RETURN(const Site::Names single, site->AddVeths("one", kOneByOne));
  ASSIGN_OR_RETURN(const Site::Names many, site->AddVeths("many", sizes.ports));
  std::vector<double> each;
  for (const std::string& port : single) {
    RETURN_IF_ERROR(Time(each, [&] {
      return ovs ? AddWithOvs(*ovs, {port})
                 : site->Near()
                       .Output({cli, "--server", site->Address(), "port", "add", port})
                       .status();
    }));
  }
  times.one.push_back(Median(each));
  return Time(times.many,
              [&] { return ovs ? AddWithOvs(*ovs, many) : site->AddBridge("default", many); });
}

}  // namespace

absl::Status MeasurePorts(const Sizes& sizes) {
  PortTimes flowtier;
  PortTimes ovs;
  for (int round = 0; round < sizes.rounds; ++round) {
    RETURN_IF_ERROR(AddPorts(sizes, /*with_ovs=*/false, flowtier));
    RETURN_IF_ERROR(AddPorts(sizes, /*with_ovs=*/true, ovs));
  }
  std::cout << absl::StreamFormat(
                   "`port add` takes %s ms, which is %s of `ovs-vsctl add-port`'s time.\n",
                   Summary(flowtier.one), Summary(Ratios(flowtier.one, ovs.one)))
            << absl::StreamFormat(
                   "%d ports in one write take %s ms, which is %s of Open vSwitch's time.\n",
                   sizes.ports, Summary(flowtier.many), Summary(Ratios(flowtier.many, ovs.many)));
  return absl::OkStatus();
}

}  // namespace flowtier::bench
