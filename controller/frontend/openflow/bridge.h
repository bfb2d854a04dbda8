// Bridge: what the OpenFlow connections of one bridge share, and what follows from them all: their
// roles, what a table miss does, and failing open. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_BRIDGE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_BRIDGE_H_

#include <list>
#include <map>
#include <optional>
#include <string>
#include <thread>

#include "controller/frontend/openflow/codec/control.h"
#include "controller/frontend/openflow/codec/descriptions.h"
#include "controller/frontend/openflow/rule_history.h"
#include "controller/switch/switch.h"

namespace flowtier::openflow {

// Of all that comes by OpenFlow or OVSDB. Neither sees or changes what others own.
inline constexpr char kOwner[] = "openvswitch";

struct BridgeSettings {
  Versions versions = kAllVersions;
  uint64_t datapath_id = 0;
  std::string description;
  std::map<uint8_t, std::string> table_names;
  // After so long without a controller, it drops its rules and is a learning switch.
  absl::Duration fails_open_after = absl::InfiniteDuration();
};

class Bridge {
 public:
  // A connection, from its hello on.
  class Member {
   public:
    struct State {
      std::string target;
      bool is_service;  // It is a tool's, and not a controller's.
      absl::Time since;
      Role role = Role::kEqual;
      bool wants_misses = false;
      bool wants_invalid_ttl = false;
    };

    Member(Bridge& bridge, std::string target, bool is_service);
    ~Member();

    absl::Status Want(bool misses, bool invalid_ttl);
    // Returns the bridge's generation.
    absl::StatusOr<uint64_t> TakeRole(Role role, std::optional<uint64_t> generation);
    Role GetRole() const;

    // Readable once another has become the primary in its place. Then this gives that generation.
    int Fd() const { return demoted_.Fd(); }
    std::optional<uint64_t> TakeDemotion();

   private:
    friend class Bridge;

    Bridge& bridge_;
    State state_ ABSL_GUARDED_BY(bridge_.mutex_);
    bool was_demoted_ ABSL_GUARDED_BY(bridge_.mutex_) = false;
    Doorbell demoted_;
  };

  Bridge(Switch& the_switch, std::string name, BridgeSettings settings);
  ~Bridge();

  Switch& GetSwitch() const { return switch_; }
  const std::string& Name() const { return name_; }
  RuleHistory& History() { return history_; }

  void Configure(BridgeSettings settings);
  BridgeSettings Settings() const;
  std::vector<Member::State> Members() const;
  std::map<PortNumber, PortDescription> Ports() const;

  // Those of kOwner's, by table, and with those that would win first.
  std::vector<RulePtr> Rules(const Config& config, const Selector& selector) const;

  // Whether an earlier daemon has stored it. A controller may not expect to find it there.
  bool IsRestored(const ResourcePtr& resource) const;

  // In force when it returns, and on disk within a second.
  absl::Status Write(absl::FunctionRef<absl::Status(Transaction&)> stage);
  absl::Status ChangeSpec(absl::FunctionRef<absl::Status(Transaction&, BridgeSpec&)> change);

  absl::Status Send(const Injection& how, absl::string_view frame) const {
    return switch_.SendPacket({reinterpret_cast<const uint8_t*>(frame.data()), frame.size()}, how);
  }

 private:
  absl::Status FollowMembers();

  Switch& switch_;
  const std::string name_;
  const decltype(Config::resources) restored_;
  RuleHistory history_;

  Mutex following_;  // Taken before the other.
  mutable Mutex mutex_;
  BridgeSettings settings_ ABSL_GUARDED_BY(mutex_);
  std::list<Member*> members_ ABSL_GUARDED_BY(mutex_);
  std::optional<uint64_t> generation_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_controlled_ ABSL_GUARDED_BY(mutex_);

  Doorbell stop_;
  std::thread thread_;
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_BRIDGE_H_
