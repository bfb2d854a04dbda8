// Random choices that are the same for a seed under every standard library, and the few values of
// each field that random frames and rules share, so that the one often matches the other.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_DICE_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_DICE_H_

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

namespace flowtier {

class Dice {
 public:
  explicit Dice(uint32_t seed) : engine_(seed) {}

  int Between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }
  bool Percent(int chance) { return Between(1, 100) <= chance; }

  auto Pick(const auto& choices) { return choices[engine_() % std::size(choices)]; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[engine_() % choices.size()];
  }

 private:
  std::mt19937 engine_;
};

namespace pool {

inline constexpr std::array kMacs = {"02:00:00:00:00:01", "02:00:00:00:00:02", "02:00:00:00:01:02",
                                     "06:aa:bb:cc:dd:01", "01:00:5e:00:00:07", "ff:ff:ff:ff:ff:ff"};
inline constexpr std::array kIpv4 = {"10.0.0.1",   "10.0.0.2",    "10.0.1.2",
                                     "10.129.0.1", "192.168.7.9", "0.0.0.0"};
inline constexpr std::array kIpv6 = {"fd00::1", "fd00::2", "fd00:0:0:1::2", "fd00::8000:0:0:1",
                                     "2001:db8:ffff:1:2:3:4:5"};
inline constexpr std::array kPorts = {0, 53, 80, 81, 443, 0x8050, 65535};
inline constexpr std::array kIcmpTypes = {0, 3, 8, 128};
inline constexpr std::array kIcmpCodes = {0, 1, 4};
inline constexpr std::array kVlanIds = {0, 1, 5, 0x105, 4095};
inline constexpr std::array kVlanPriorities = {0, 0, 3, 7};
inline constexpr std::array kVlanTypes = {0x8100, 0x8100, 0x88a8};
inline constexpr std::array kDscps = {0, 10, 46, 63};
inline constexpr std::array kFlowLabels = {0, 1, 0x12345, 0xfffff};
inline constexpr std::array kTtls = {0, 1, 2, 3, 64, 64, 64, 255};
inline constexpr std::array kArpOperations = {1, 2, 3};  // Open vSwitch skips edits if it is 0.

}  // namespace pool
}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_DICE_H_
