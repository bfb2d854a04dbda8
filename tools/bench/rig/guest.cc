#include "tools/bench/rig/guest.h"

#include <fcntl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/if_tun.h>

#include <array>

#include "datapath/base/status_macros.h"
#include "tests/lab/veth.h"
#include "tools/bench/wire_layout.h"

namespace flowtier::bench {
namespace {

constexpr size_t kVirtioHeaderBytes = 10;

absl::StatusOr<Descriptor> OpenTapQueue(bool several, bool offloads) {
  ASSIGN_OR_RETURN(Descriptor fd, os::Own(open("/dev/net/tun", O_RDWR | O_CLOEXEC | O_NONBLOCK),
                                          "cannot open /dev/net/tun"));
  ifreq request = {};
  request.ifr_flags = static_cast<int16_t>(IFF_TAP | IFF_NO_PI | (several ? IFF_MULTI_QUEUE : 0) |
                                           (offloads ? IFF_VNET_HDR : 0));
  std::string(Guest::kPort).copy(request.ifr_name, IFNAMSIZ - 1);
  RETURN_IF_ERROR(os::Check(ioctl(fd.Get(), TUNSETIFF, &request), "cannot make a tap"));
  const unsigned features = offloads ? TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 : 0;
  RETURN_IF_ERROR(os::Check(ioctl(fd.Get(), TUNSETOFFLOAD, features), "cannot set its offloads"));
  return fd;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Guest>> Guest::BehindTap(const lab::Namespace& switch_ns, int queues,
                                                        bool offloads,
                                                        const std::vector<int>& cpus) {
  std::unique_ptr<Guest> guest(new Guest);
  guest->header_bytes_ = offloads ? kVirtioHeaderBytes : 0;
  RETURN_IF_ERROR(switch_ns.Enter([&] {
    for (int i = 0; i < queues; ++i) {
      ASSIGN_OR_RETURN(guest->queues_.emplace_back(), OpenTapQueue(queues > 1, offloads));
    }
    return absl::OkStatus();
  }));
  const std::string set = absl::StrCat("link set dev ", kPort);
  RETURN_IF_ERROR(switch_ns.Ip({set + " addrgenmode none", set + " up"}));
  guest->Start(cpus);
  return guest;
}

absl::StatusOr<std::unique_ptr<Guest>> Guest::BehindVeth(const lab::Namespace& switch_ns,
                                                         int queues, bool for_xdp,
                                                         const std::vector<int>& cpus) {
  std::unique_ptr<Guest> guest(new Guest);
  ASSIGN_OR_RETURN(guest->ns_, lab::Namespace::Create());
  const lab::Offloads offloads = for_xdp ? lab::Offloads::kForXdpUnmerged : lab::Offloads::kDefault;
  RETURN_IF_ERROR(lab::AddVeth(switch_ns, *guest->ns_,
                               {.port = kPort, .queues = queues, .offloads = offloads}));
  ASSIGN_OR_RETURN(const int ifindex, guest->ns_->Ifindex("eth0"));
  const sockaddr_ll address = {AF_PACKET, htons(ETH_P_IP), ifindex};
  // Each socket gets what arrives on one processor.
  for (int i = 0; i <= (cpus.size() == 1 ? 0 : std::ranges::max(cpus)); ++i) {
    Descriptor& socket = guest->queues_.emplace_back();
    ASSIGN_OR_RETURN(socket, guest->ns_->Socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK));
    RETURN_IF_ERROR(os::SetOption(socket, SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20));
    RETURN_IF_ERROR(os::SetOption(socket, SOL_SOCKET, SO_SNDBUFFORCE, 4 << 20));
    RETURN_IF_ERROR(os::SetOption(socket, SOL_PACKET, PACKET_QDISC_BYPASS, 1));
    RETURN_IF_ERROR(
        os::Check(bind(socket.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)),
                  "cannot bind the guest's socket"));
    RETURN_IF_ERROR(os::SetOption(socket, SOL_PACKET, PACKET_FANOUT, PACKET_FANOUT_CPU << 16 | 1));
  }
  guest->Start(cpus);
  return guest;
}

Guest::~Guest() { stop_.Ring(); }

// XDP sends to the queue with its processor's number, so that processor's thread serves it.
void Guest::Start(const std::vector<int>& cpus) {
  std::vector<std::vector<int>> shares(cpus.size());
  for (size_t queue = 0; queue < queues_.size(); ++queue) {
    const auto sender =
        std::ranges::find(cpus, queue, [&](int cpu) { return cpu % queues_.size(); });
    const size_t thread = sender != cpus.end() ? sender - cpus.begin() : queue % cpus.size();
    shares[thread].push_back(queues_[queue].Get());
  }
  for (size_t i = 0; i < cpus.size(); ++i) {
    threads_.emplace_back([this, cpu = cpus[i], fds = shares[i]] {
      os::PinToCpu(cpu).IgnoreError();
      Run(fds);
    });
  }
}

void Guest::Run(const std::vector<int>& fds) const {
  const Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
  const auto watch = [&](int fd) {
    epoll_event event = {.events = EPOLLIN, .data = {.fd = fd}};
    epoll_ctl(epoll.Get(), EPOLL_CTL_ADD, fd, &event);
  };
  watch(stop_.Fd());
  std::ranges::for_each(fds, watch);
  std::array<uint8_t, 2048> buffer;
  for (epoll_event event = {.data = {.fd = -1}}; event.data.fd != stop_.Fd();) {
    if (epoll_wait(epoll.Get(), &event, 1, -1) != 1 || event.data.fd == stop_.Fd()) continue;
    for (int burst = 0; burst < 256; ++burst) {
      const ssize_t length = read(event.data.fd, buffer.data(), buffer.size());
      if (length < 0) break;
      buffer[header_bytes_ + ETH_ALEN - 1] = FT_MAC_SINK;
      std::ignore = write(event.data.fd, buffer.data(), length);  // The sink counts what is lost.
    }
  }
}

}  // namespace flowtier::bench
