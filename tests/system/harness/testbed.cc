#include "tests/system/harness/testbed.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gtest/gtest.h"
#include "tests/system/harness/must.h"

namespace flowtier {
namespace {

class Spares : public testing::Environment {
 public:
  void TearDown() override { by_flags.clear(); }

  std::map<Flags, std::unique_ptr<Testbed>> by_flags;
};

Spares* const kSpares = static_cast<Spares*>(testing::AddGlobalTestEnvironment(new Spares));

}  // namespace

std::string HostMac(int number) { return absl::StrFormat("02:00:00:00:00:%02x", number); }
std::string PortMac(int number) { return absl::StrFormat("02:00:00:00:ff:%02x", number); }

std::unique_ptr<Testbed> Testbed::Borrow(const Flags& flags) {
  std::unique_ptr<Testbed> spare = std::move(kSpares->by_flags[flags]);
  return spare != nullptr ? std::move(spare) : std::make_unique<Testbed>(flags);
}

void Testbed::GiveBack(std::unique_ptr<Testbed> testbed) {
  Must(testbed->api_.Teardown());
  std::unique_ptr<Testbed>& spare = kSpares->by_flags[testbed->flags_];
  spare = std::move(testbed);
}

Testbed::Testbed(const Flags& flags)
    : flags_(flags),
      ns_(Must(lab::Namespace::Create())),
      daemon_(Must(lab::Daemon::Start(ns_, {.flags = flags}))),
      api_(Must(Client::Connect(daemon_.address()))) {}

void Testbed::Restart() {
  Must(daemon_.Restart());
  Eventually("the new daemon answers", [&] { return api_.GetStatus().ok(); });
}

const Host& Testbed::GetHost(const HostKind& kind) {
  lab::VethOptions options = {.port = absl::StrCat("p", hosts_made_ + 1),
                              .port_mac = PortMac(kind.number),
                              .mac = HostMac(kind.number),
                              .mtu = kind.mtu,
                              .queues = kind.queues,
                              .offloads = kind.offloads};
  if (kind.ip) {
    options.addresses = {absl::StrCat("10.0.0.", kind.number, "/24"),
                         absl::StrCat("fd00::", kind.number, "/64")};
  }
  const auto [entry, made] = hosts_.try_emplace(kind, ns_, options);
  hosts_made_ += made ? 1 : 0;
  entry->second.Drain();
  return entry->second;
}

void Testbed::Discard(const Host& host) {
  // The end of its namespace would delete the veth too, but only some time later.
  if (ns_.Ifindex(host.port()).ok()) Must(ns_.Ip({"link delete dev " + host.port()}));
  std::erase_if(hosts_, [&](const auto& entry) { return &entry.second == &host; });
}

}  // namespace flowtier
