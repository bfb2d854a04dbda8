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

// Each round has switches and devices of its own.
absl::Status AddPorts(const Sizes& sizes, PortTimes& flowtier, PortTimes& theirs) {
  constexpr int kOneByOne = 20;
  constexpr absl::Duration kPause = absl::Milliseconds(20);  // For the other switch to finish.
  ASSIGN_OR_RETURN(const std::filesystem::path daemon, lab::FindDaemon());
  const std::string cli = daemon.parent_path() / "../tools/cli/flowtier";
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> site, Site::Start());
  ASSIGN_OR_RETURN(const std::unique_ptr<Site> other, Site::Start());
  ASSIGN_OR_RETURN(
      const lab::OpenVswitch ovs,
      lab::OpenVswitch::Start(other->Near(), "add-br br0 -- set bridge br0 datapath_type=netdev"));
  Site::Names single;
  Site::Names many;
  for (const Site* each : {site.get(), other.get()}) {
    ASSIGN_OR_RETURN(single, each->AddVeths("one", kOneByOne));
    ASSIGN_OR_RETURN(many, each->AddVeths("many", sizes.ports));
  }

  std::vector<double> with_cli;
  std::vector<double> with_vsctl;
  for (const std::string& port : single) {
    absl::SleepFor(kPause);
    RETURN_IF_ERROR(Time(with_cli, [&] {
      return site->Near().Output({cli, "--server", site->Address(), "port", "add", port}).status();
    }));
    absl::SleepFor(kPause);
    RETURN_IF_ERROR(Time(with_vsctl, [&] { return AddWithOvs(ovs, {port}); }));
  }
  flowtier.one.push_back(Median(with_cli));
  theirs.one.push_back(Median(with_vsctl));
  RETURN_IF_ERROR(Time(flowtier.many, [&] { return site->AddBridge("default", many); }));
  return Time(theirs.many, [&] { return AddWithOvs(ovs, many); });
}

}  // namespace

absl::Status MeasurePorts(const Sizes& sizes) {
  PortTimes flowtier;
  PortTimes ovs;
  for (int round = 0; round < sizes.rounds; ++round)
    RETURN_IF_ERROR(AddPorts(sizes, flowtier, ovs));
  std::cout << absl::StreamFormat(
                   "`port add` takes %s ms, which is %s of `ovs-vsctl add-port`'s time.\n",
                   Summary(flowtier.one), Summary(Ratios(flowtier.one, ovs.one)))
            << absl::StreamFormat(
                   "%d ports in one write take %s ms, which is %s of Open vSwitch's time.\n",
                   sizes.ports, Summary(flowtier.many), Summary(Ratios(flowtier.many, ovs.many)));
  return absl::OkStatus();
}

}  // namespace flowtier::bench
