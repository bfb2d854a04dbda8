// Sorts events into journeys, and journeys into times for each hop.

#ifndef FLOWTIER_TOOLS_HOPS_JOURNEYS_H_
#define FLOWTIER_TOOLS_HOPS_JOURNEYS_H_

#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tools/hops/layout.h"

namespace flowtier::hops {

// In the order of time.
using Events = std::vector<ft_hop_event>;

class OpenJourneys {
 public:
  void Add(const Events& events);
  // Those that have had no event since then, oldest first.
  std::vector<Events> TakeQuiet(uint64_t nanoseconds);

 private:
  std::map<uint64_t, Events> open_;
};

// An event, as it is shown.
struct Stop {
  std::string Place() const { return (netns.empty() ? "" : netns + "/") + device + " " + event; }

  uint64_t nanoseconds = 0;  // Since the machine started.
  std::string netns;
  std::string device;
  std::string event;
  std::string tier;    // That took it from here, at a port of the switch.
  std::string reason;  // For a drop.
  std::string packet;  // Where it has changed.
};

using Journey = std::vector<Stop>;

// The way from one stop to the next.
struct Hop {
  std::string from;
  std::string to;
  std::string tier;
  uint64_t count = 0;
  uint64_t median = 0;  // Nanoseconds.
  uint64_t p99 = 0;
};

class HopTimes {
 public:
  void Add(const Journey& journey);
  // In the order in which they were first seen.
  std::vector<Hop> Hops();

 private:
  struct Samples {
    Hop hop;
    std::vector<uint64_t> times;  // Beyond a limit, a random choice of them.
  };

  std::vector<Samples> hops_;
  absl::flat_hash_map<std::tuple<std::string, std::string, std::string>, size_t> index_;
  std::mt19937_64 random_;
};

}  // namespace flowtier::hops

#endif  // FLOWTIER_TOOLS_HOPS_JOURNEYS_H_
