#include "tools/bench/plan/classbench.h"

#include <arpa/inet.h>

#include <bit>
#include <optional>
#include <regex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "tools/bench/flows.h"
#include "tools/os/posix.h"

namespace flowtier::bench {
namespace {

using Range = Filter::Range;

constexpr size_t kMostFilters = 65535;  // Each has a priority of its own.

// ",`field`=VALUE/MASK" for each of the aligned blocks that make up the range.
std::vector<std::string> PortTerms(const char* field, Range range) {
  if (range.last - range.first == 0xffff) return {""};
  std::vector<std::string> terms;
  for (uint32_t first = range.first; first <= range.last;) {
    uint32_t size = std::bit_floor(range.last - first + 1);
    while (first % size != 0) size /= 2;
    terms.push_back(absl::StrFormat(",%s=%d/0x%x", field, first, 0x10000 - size));
    first += size;
  }
  return terms;
}

std::string PrefixTerm(const char* field, Range range) {
  return absl::StrCat(",", field, "=", Dotted(range.first), "/",
                      std::countl_zero(range.last - range.first));
}

std::optional<Filter> ParseFilter(const std::string& line) {
  static const std::regex kForm(
      R"(@([\d.]+)/(\d\d?)\s+([\d.]+)/(\d\d?)\s+(\d{1,5})\s*:\s*(\d{1,5})\s+(\d{1,5})\s*:\s*(\d{1,5}))"
      R"(\s+(0x[\da-f]{1,2})/0x(00|ff)(\s+\S+)?)",
      std::regex::icase);
  std::smatch parts;
  if (line.size() > 200 || !std::regex_match(line, parts, kForm)) return std::nullopt;
  bool valid = true;
  const auto number = [&](int part, uint32_t most, int base = 10) {
    const uint32_t value = std::stoul(parts[part], nullptr, base);
    valid &= value <= most;
    return std::min(value, most);
  };
  const auto prefix = [&](int part) {
    in_addr address = {};
    valid &= inet_pton(AF_INET, parts.str(part).c_str(), &address) == 1;
    const uint32_t rest = uint64_t{UINT32_MAX} >> number(part + 1, 32);
    return Range{ntohl(address.s_addr) & ~rest, ntohl(address.s_addr) | rest};
  };
  const auto ports = [&](int part) {
    const uint32_t last = number(part + 1, 0xffff);
    return Range{number(part, last), last};
  };
  const uint32_t protocol = number(9, 0xff, 16);
  const Filter filter = {prefix(1), prefix(3), ports(5), ports(7),
                         parts[10] == "00" ? Range{0, 0xff} : Range{protocol, protocol}};
  return valid ? std::optional(filter) : std::nullopt;
}

}  // namespace

std::vector<std::string> Filter::Matches() const {
  const std::string addresses = PrefixTerm("nw_src", source) + PrefixTerm("nw_dst", destination);
  const std::vector<std::string> sources = PortTerms("tp_src", source_port);
  const std::vector<std::string> destinations = PortTerms("tp_dst", destination_port);
  const bool any_protocol = protocol.first != protocol.last;
  if (any_protocol && sources[0].empty() && destinations[0].empty()) return {"ip" + addresses};

  std::vector<std::string> matches;
  for (const auto& [number, name] : {std::pair(6U, "tcp"), std::pair(17U, "udp")}) {
    if (!any_protocol && protocol.first != number) continue;
    for (const std::string& from : sources) {
      for (const std::string& to : destinations) {
        matches.push_back(absl::StrCat(name, addresses, from, to));
      }
    }
  }
  if (matches.empty()) matches.push_back(absl::StrCat("ip,nw_proto=", protocol.first, addresses));
  return matches;
}

ft_wire_packet Filter::RandomPacket(std::mt19937& random) const {
  const auto within = [&](Range range) {
    return static_cast<uint32_t>(range.first + random() % (uint64_t{range.last} - range.first + 1));
  };
  const uint32_t either = random() % 2 == 0 ? IPPROTO_TCP : IPPROTO_UDP;
  return {
      .source = htonl(within(source)),
      .destination = htonl(within(destination)),
      .source_port = htons(within(source_port)),
      .destination_port = htons(within(destination_port)),
      .protocol = static_cast<uint8_t>(protocol.first == protocol.last ? protocol.first : either)};
}

absl::StatusOr<std::vector<Filter>> ParseClassBench(absl::string_view text,
                                                    absl::string_view name) {
  absl::ConsumePrefix(&text, "\xef\xbb\xbf");
  std::vector<Filter> filters;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    if (line = absl::StripAsciiWhitespace(line); line.empty()) continue;
    const std::optional<Filter> filter = ParseFilter(std::string(line));
    if (!filter) {
      return absl::InvalidArgumentError(absl::StrCat(
          name, ":", number, ": expected @PREFIX PREFIX LOW : HIGH LOW : HIGH 0xPROTOCOL/0xMASK"));
    }
    filters.push_back(*filter);
  }
  if (!filters.empty() && filters.size() <= kMostFilters) return filters;
  return absl::InvalidArgumentError(
      absl::StrCat(name, " has ", filters.size(), " filters, and may have 1 to ", kMostFilters));
}

absl::StatusOr<std::vector<Filter>> ReadClassBench(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(path));
  return ParseClassBench(text, path);
}

}  // namespace flowtier::bench
