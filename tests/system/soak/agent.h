// An orchestrator for the soak test. It writes random rules for UDP ports of its own, keeps a model
// of them, and holds the daemon's replies, its lists and the packets against that.
//
// Agents may run at once, each on one thread at a time. Their packets come in by the first host.

#ifndef FLOWTIER_TESTS_SYSTEM_SOAK_AGENT_H_
#define FLOWTIER_TESTS_SYSTEM_SOAK_AGENT_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/system/harness/dice.h"
#include "tests/system/harness/traffic.h"
#include "tools/client/client.h"

namespace flowtier {

class Agent {
 public:
  static constexpr uint16_t kUdpPorts = 32;

  // It must have no rules. With `may_retry`, the daemon may be restarted under it.
  Agent(int index, uint32_t seed, Client api, std::vector<const Host*> hosts, bool may_retry);

  // Makes one write, and sends a few packets after it. Those may be lost, but not go wrong.
  void Step();

  // For an undisturbed switch: it lists the model's rules, and forwards all that they say.
  void CheckAll();

  uint64_t writes() const { return writes_; }
  uint64_t arrivals() const { return arrivals_; }

 private:
  // Covers 2^`wild_bits` UDP ports. Narrower ones may have a lower priority, but never the same.
  struct Key {
    int priority;
    int first_port;
    int wild_bits;
    friend auto operator<=>(const Key&, const Key&) = default;
  };
  struct Action {
    int output;  // Zero drops.
    uint8_t ttl;
    friend bool operator==(const Action&, const Action&) = default;
  };
  using Model = std::map<Key, Action>;

  struct Probe {
    uint16_t port;
    // What the model has said since it was sent, for it may have waited in a queue.
    std::vector<Action> allowed;
  };

  static std::string TextOf(const Key& key, const Action& action);
  static Action Decide(const Model& model, int port);
  Key RandomKey();
  v1::WriteRequest RandomWrite(Model& model);
  template <typename Call>
  auto Insist(Call call);
  void CheckList();
  void Send(uint16_t port);
  void Collect();

  const std::string owner_;
  const uint16_t first_port_;
  const Client api_;
  const std::vector<const Host*> hosts_;
  const bool may_retry_;
  std::vector<lab::FrameSocket> sockets_;  // Its own, for each host.
  Dice dice_;
  Model model_;
  uint64_t revision_ = 0;
  uint64_t writes_ = 0;
  uint64_t arrivals_ = 0;
  uint32_t next_number_ = 0;
  std::map<uint32_t, Probe> under_way_;  // By number.
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_SOAK_AGENT_H_
