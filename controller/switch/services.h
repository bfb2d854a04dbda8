// Services: keeps the resources and the ports' policing as a Config says, and looks after the State
// that packets build up. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_SWITCH_SERVICES_H_
#define FLOWTIER_CONTROLLER_SWITCH_SERVICES_H_

#include <map>
#include <memory>
#include <span>

#include "controller/config/config.h"
#include "controller/switch/views.h"
#include "datapath/base/fair_mutex.h"
#include "datapath/state/state.h"

namespace flowtier {

class Services {
 public:
  // `meters` must outlive it.
  Services(std::unique_ptr<State> state, std::span<ft_meter> meters)
      : state_(std::move(state)), meters_(meters) {}

  State& GetState() const { return *state_; }

  // Before the pipeline for `after` is made. Returns whether a resource has changed in a way
  // that flows can tell.
  bool Apply(const Config& before, const Config& after);

  // Likewise. It forgets the ports that are not listed.
  void SetPolicing(const std::map<PortId, Policing>& ports);
  Policers PolicersOf(PortId port) const;
  uint64_t CountPoliced(PortId port) const;

  // Null if it has none.
  Boxed<BridgeResources> ResourcesOf(const std::string& bridge) const;

  // Once that pipeline is in force. Forgets the addresses and groups of ports that have gone or
  // changed VLANs.
  void ForgetMoved(const Config& before, const Config& after);

  // Flows' counts must be up to date. Returns how many fragments have been lost.
  size_t Expire(const Config& config, absl::Time now, FairMutex& lock);

  ResourceView View(const ResourcePtr& resource) const;

  // With an empty bridge, those of all.
  size_t FlushFdb(const std::string& bridge);

 private:
  struct Policed {
    Policing policing;
    Policers slots;
    uint64_t dropped_before = 0;  // By its earlier settings.
  };

  uint16_t TakeSlot();

  std::unique_ptr<State> state_;
  std::span<ft_meter> meters_;
  std::vector<bool> slot_taken_ = std::vector<bool>(FT_MAX_METERS);
  uint16_t last_slot_ = 0;  // Slots go round, so a packet in flight never meets another's meter.
  std::map<std::string, Boxed<BridgeResources>> bridges_;
  std::map<PortId, Policed> policed_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_SERVICES_H_
