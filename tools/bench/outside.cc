#include "tools/bench/outside.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <linux/if_link.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "datapath/status_macros.h"

namespace flowtier::bench {
namespace {

// Of the calling thread's namespace. A device comes once by itself, and once for each address.
absl::Status ForEachDevice(absl::FunctionRef<void(const ifaddrs&, bool is_address)> visit) {
  ifaddrs* list = nullptr;
  RETURN_IF_ERROR(lab::Check(getifaddrs(&list), "cannot list the devices"));
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) {
    visit(*each, each->ifa_addr != nullptr && each->ifa_addr->sa_family != AF_PACKET);
  }
  freeifaddrs(list);
  return absl::OkStatus();
}

}  // namespace

absl::Status Outside::Check(const std::vector<std::string>& devices) {
  for (const std::string& device : devices) {
    bool found = false;
    bool in_use = false;
    RETURN_IF_ERROR(ForEachDevice([&](const ifaddrs& each, bool is_address) {
      if (each.ifa_name != device) return;
      found = true;
      in_use |= is_address || (each.ifa_flags & IFF_UP) != 0;
    }));
    if (!found) return absl::NotFoundError("there is no device " + device);
    if (std::ranges::count(devices, device) > 1) {
      return absl::InvalidArgumentError(device + " is named twice");
    }
    if (in_use) {
      return absl::FailedPreconditionError(
          device +
          " may be in use; the benchmark takes only a device that is down and has no address");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Outside>> Outside::Borrow(const std::vector<std::string>& devices,
                                                         const lab::Namespace& ns) {
  RETURN_IF_ERROR(Check(devices));
  std::unique_ptr<Outside> self(new Outside(ns));
  for (const std::string& device : devices) {
    ASSIGN_OR_RETURN(
        const lab::CommandResult moved,
        lab::RunCommand({"ip", "link", "set", "dev", device, "netns", absl::StrCat(ns.tid())}));
    if (moved.exit_status != 0)
      return absl::UnknownError("cannot borrow " + device + ": " + moved.err);
    self->borrowed_.push_back(device);
    const std::string set = "link set dev " + device;
    RETURN_IF_ERROR(ns.Ip({set + " addrgenmode none", set + " up promisc on"}));
  }
  RETURN_IF_ERROR(lab::WaitUntilOk([&] {
    absl::Status status;
    const auto look = [&](const ifaddrs& each, bool /*is_address*/) {
      if ((each.ifa_flags & IFF_RUNNING) != 0) return;
      if (std::ranges::count(devices, each.ifa_name) == 0) return;
      status = absl::UnavailableError(absl::StrCat(each.ifa_name, " has no carrier"));
    };
    RETURN_IF_ERROR(ns.Enter([&] { return ForEachDevice(look); }));
    return status;
  }));
  return self;
}

Outside::~Outside() {
  for (const std::string& device : borrowed_) {
    const std::string set = "link set dev " + device;
    ns_.Ip({set + " promisc off", absl::StrCat(set, " netns ", home_)}).IgnoreError();
  }
}

// The kernel's counters here have 32 bits, so only differences in that width mean anything.
absl::StatusOr<Outside::Counts> Outside::Read() const {
  Counts counts;
  const auto look = [&](const ifaddrs& each, bool is_address) {
    if (is_address || each.ifa_data == nullptr) return;
    const auto& statistics = *static_cast<const rtnl_link_stats*>(each.ifa_data);
    if (each.ifa_name == borrowed_[0]) counts.received = statistics.rx_packets;
    if (each.ifa_name == borrowed_[1]) counts.sent = statistics.tx_packets;
  };
  RETURN_IF_ERROR(ns_.Enter([&] { return ForEachDevice(look); }));
  return counts;
}

}  // namespace flowtier::bench
