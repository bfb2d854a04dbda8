// The numbered flows that all benchmarks use. Each has a source address of its own.

#ifndef FLOWTIER_TOOLS_BENCH_FLOWS_H_
#define FLOWTIER_TOOLS_BENCH_FLOWS_H_

#include <cstdint>
#include <string>
#include <tuple>

#include "absl/strings/str_format.h"
#include "tools/bench/wire_layout.h"
#include "tools/frames/frames.h"

namespace flowtier::bench {

inline constexpr uint32_t kFirstSource = 0x0a800000;  // 10.128.0.0.
inline constexpr uint16_t kVlan = 7;                  // Of tagged frames.

inline std::string Dotted(uint32_t address) {
  return absl::StrFormat("%d.%d.%d.%d", address >> 24, address >> 16 & 0xff, address >> 8 & 0xff,
                         address & 0xff);
}

inline std::string Source(uint32_t flow) { return Dotted(kFirstSource + flow); }

// UDP. Over IPv4, its payload also makes it a valid TCP header.
inline Frame FrameFrom(uint32_t flow, size_t bytes = 64, int framing = FT_WIRE_IPV4) {
  FrameSpec spec = {.src = Source(flow), .udp_checksum = false, .payload = ""};
  if (framing == FT_WIRE_TAGGED) spec.vlans = {{.tci = kVlan}};
  if (framing == FT_WIRE_IPV6) std::tie(spec.src, spec.dst) = std::pair("fd00::", "fd01::2");
  spec.payload.resize(bytes - BuildFrame(spec).size());
  if (framing != FT_WIRE_IPV6) spec.payload[4] = 0x50;
  return BuildFrame(spec);
}

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_FLOWS_H_
