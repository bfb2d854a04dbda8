#include "tools/hops/switch_view.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "datapath/base/posix.h"
#include "proto/codec.h"

namespace flowtier::hops {
namespace {

// The API does not tell. A daemon at HOST:PORT is taken to be in this process's.
uint64_t NamespaceOfServer(absl::string_view address) {
  std::string path = "/proc/self/ns/net";
  absl::ConsumePrefix(&address, "unix:");
  sockaddr_un name = {.sun_family = AF_UNIX};
  address.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ucred server;
  socklen_t size = sizeof(server);
  if (connect(probe.Get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0 &&
      getsockopt(probe.Get(), SOL_SOCKET, SO_PEERCRED, &server, &size) == 0 && server.pid != 0) {
    path = absl::StrCat("/proc/", server.pid, "/ns/net");
  }
  struct stat file;
  return stat(path.c_str(), &file) == 0 ? file.st_ino : 0;
}

// The fields that the tracer has read, and that the packet has.
Match MatchOf(const FlowKey& key) {
  Match match;
  for (const FieldInfo& field : HeaderFields()) {
    if (field.id != Field::kIpFrag && Meets(key, field.prerequisite))
      match.Add({field.id, field.Get(key), field.AllOnes()});
  }
  return match;
}

}  // namespace

void SwitchView::Refresh() {
  if (absl::Now() - refreshed_ < absl::Seconds(1)) return;
  refreshed_ = absl::Now();
  flows_.clear();
  if (!client_.ok() && !(client_ = daemon_.connect()).ok()) return;
  const absl::StatusOr<v1::ListPortsResponse> reply = client_->ListPortsWithoutCounters();
  const absl::StatusOr<v1::GetStatusResponse> status = client_->GetStatus();
  if (!reply.ok() || !status.ok()) return;
  if (netns_ == 0) netns_ = NamespaceOfServer(daemon_.address);
  // With a whole table, each one makes the daemon read all its counters.
  most_questions_ = status->large_tables().empty() ? 100 : 1;
  has_flower_ = std::ranges::any_of(status->tiers(), [](const v1::TierStatus& tier) {
    return tier.name() == "tc" && tier.flows() != 0;
  });
  ports_.clear();
  for (const v1::PortState& port : reply->ports()) ports_[port.status().ifindex()] = port;
}

const v1::PortState* SwitchView::PortOf(const ft_hop_device& device) const {
  const auto found = ports_.find(device.ifindex);
  const bool is_port = device.netns == netns_ && device.ifindex != 0 && found != ports_.end();
  return is_port ? &found->second : nullptr;
}

const v1::Flow& SwitchView::FlowOf(const v1::PortState& port, const ft_key& packet) {
  FlowKey key;
  std::ranges::copy(packet.words, key.words);
  key.in_port = htons(port.status().number());
  FlowKey question = key;
  question.tun_id = port.status().ifindex();  // Ports of two bridges may have one number.
  if (const auto known = flows_.find(question); known != flows_.end()) return known->second;
  // Tunnel ports share their devices, so this may be another's packet.
  if (port.port().has_tunnel() || flows_.size() >= most_questions_)
    return v1::Flow::default_instance();
  v1::ExplainRequest request;
  request.set_bridge(port.port().bridge());
  *request.mutable_match() = EncodeMatch(MatchOf(key));
  return flows_[question] = client_->Explain(request).value_or(v1::ExplainResponse()).flow();
}

}  // namespace flowtier::hops
