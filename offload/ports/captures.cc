#include "offload/ports/captures.h"

#include <sys/socket.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <algorithm>

#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

// Unlike a tc program, it goes with the daemon, and so leaves nothing on the device.
absl::StatusOr<Descriptor> RunOnEveryFrame(int ifindex, int program) {
  Descriptor fd(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const sockaddr_ll address = {
      .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL), .sll_ifindex = ifindex};
  if (!fd || setsockopt(fd.Get(), SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) != 0 ||
      bind(fd.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return SystemError("open a packet socket on the port's device");
  }
  return fd;
}

}  // namespace

absl::StatusOr<CaptureRing*> Captures::Start(PortId id, CaptureFilter filter) {
  const PortState& state = states_.at(id);
  const auto free = std::ranges::find_if(rings_, [](const auto& ring) { return !ring; });
  if (free == rings_.end()) {
    return absl::ResourceExhaustedError(absl::StrCat(FT_CAPTURES, " captures are running already"));
  }
  ASSIGN_OR_RETURN(auto ring,
                   CaptureRing::Start(context_.maps, free - rings_.begin(), id, std::move(filter)));
  if (!state.tunnel && !sockets_.contains(id)) {
    ASSIGN_OR_RETURN(Descriptor socket,
                     RunOnEveryFrame(state.ifindex, context_.programs.CaptureFd()));
    sockets_[id] = std::move(socket);
  }
  *free = std::move(ring);
  Show(id);
  return free->get();
}

void Captures::Stop(const CaptureRing* ring) {
  const auto stopped = std::move(*std::ranges::find(
      rings_, ring, [](const auto& each) { return static_cast<const CaptureRing*>(each.get()); }));
  if (!stopped->Ended()) Show(stopped->Port());
}

void Captures::End(PortId id) {
  bool any = false;
  for (const auto& ring : rings_) {
    if (ring == nullptr || ring->Port() != id || ring->Ended()) continue;
    ring->End();
    any = true;
  }
  if (any) Show(id);
}

void Captures::Check(PortId id) {
  const auto socket = sockets_.find(id);
  if (socket == sockets_.end()) return;
  sockaddr_ll bound{};
  socklen_t length = sizeof(bound);
  getsockname(socket->second.Get(), reinterpret_cast<sockaddr*>(&bound), &length);
  if (bound.sll_ifindex != states_.at(id).ifindex) End(id);
}

void Captures::Show(PortId id) {
  std::vector<Match>& captured = states_.at(id).captured;
  captured.clear();
  for (const auto& ring : rings_) {
    if (ring != nullptr && ring->Port() == id && !ring->Ended()) captured.push_back(ring->Wanted());
  }
  context_.table.SetFlag(id, FT_PORT_CAPTURED, !captured.empty());
  context_.workers.SendByKernel(id, states_.at(id).NeedsKernelToSend());
  if (captured.empty()) sockets_.erase(id);
}

}  // namespace flowtier
