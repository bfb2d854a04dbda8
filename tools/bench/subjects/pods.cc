#include "tools/bench/subjects/pods.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/subjects/subject.h"

namespace flowtier::bench {
namespace {

constexpr char kPodNetwork[] = R"({
  "cniVersion": "1.0.0", "name": "pods", "type": "$0", "server": "$1",
  "isGateway": true, "ipMasq": true,
  "ipam": {"type": "static", "addresses": [{"address": "$2/24", "gateway": "10.0.0.254"}]}})";

std::string PluginPath() {
  const char* path = std::getenv("CNI_PATH");
  return path != nullptr ? path : "/usr/lib/cni:/opt/cni/bin";
}

absl::StatusOr<std::string> FindPlugin(const std::string& name) {
  const std::string path = PluginPath();
  for (const absl::string_view directory : absl::StrSplit(path, ':')) {
    std::string program = absl::StrCat(directory, "/", name);
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  return absl::UnimplementedError(absl::StrCat("the plugin ", name, " is not in CNI_PATH, ", path));
}

}  // namespace

absl::Status DetachPods(Rig& rig) {
  if (!rig.scenario.HasHosts() || rig.scenario.action != Action::kForward || !rig.receiver_ns)
    return absl::UnimplementedError("it is for --action forward between two containers");
  rig.ports.clear();
  return rig.switch_ns.Ip({"link delete in", "link delete out"});
}

absl::Status AttachPods(const Rig& rig, const std::string& plugin, const std::string& server) {
  ASSIGN_OR_RETURN(const std::string program, FindPlugin(plugin));
  RETURN_IF_ERROR(FindPlugin("static").status());
  for (const auto& [pod, address] :
       {std::pair(&rig.far_ns, "10.0.0.1"), {&*rig.receiver_ns, Rig::kReceiverAddress}}) {
    const os::CommandOptions options = {
        .input = absl::Substitute(kPodNetwork, plugin, server, address),
        .env = {"CNI_COMMAND=ADD", "CNI_IFNAME=eth0", "CNI_PATH=" + PluginPath(),
                absl::StrCat("CNI_CONTAINERID=", pod->tid()),
                absl::StrCat("CNI_NETNS=/proc/", getpid(), "/task/", pod->tid(), "/ns/net")}};
    ASSIGN_OR_RETURN(const os::CommandResult result, rig.switch_ns.Run({program}, options));
    if (result.exit_status != 0)
      return absl::InternalError(absl::StrCat(program, ": ", result.out, result.err));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Subject>> StartCniBridge(Rig& rig) {
  RETURN_IF_ERROR(DetachPods(rig));
  RETURN_IF_ERROR(AttachPods(rig, "bridge"));
  return std::make_unique<Subject>();
}

}  // namespace flowtier::bench
