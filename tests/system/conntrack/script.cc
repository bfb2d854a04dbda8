#include "tests/system/conntrack/script.h"

#include <netinet/tcp.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "tests/system/harness/must.h"
#include "tests/system/harness/testbed.h"

namespace flowtier {
namespace {

constexpr uint8_t kExperimentalProtocol = 253;

// What one instance of a script differs in from the next. Arrays have the client first.
struct Cast {
  bool ipv6;
  std::array<std::string, 2> addresses;
  std::array<uint32_t, 2> initial_seqs;
};

Cast NextCast(bool ipv6) {
  constexpr std::array<uint32_t, 5> kSeqs = {0x12345678, 0xfffffe00, 0x7ffffe00, 0xc0000001, 77777};
  static int count = 0;
  const int n = ++count;
  return {
      .ipv6 = ipv6,
      .addresses = {ipv6 ? absl::StrFormat("fd00:1::%x", n)
                         : absl::StrFormat("10.1.%d.%d", n / 256, n % 256),
                    ipv6 ? "fd00:2::1" : "10.2.0.1"},
      .initial_seqs = {kSeqs[n % kSeqs.size()], kSeqs[n / kSeqs.size() % kSeqs.size()]},
  };
}

// The words of a line after its first two. Each must be taken, so that a misspelt one is noticed.
class Arguments {
 public:
  explicit Arguments(absl::Span<const std::string> words) {
    for (const std::string& word : words) values_.insert(absl::StrSplit(word, '='));
  }

  std::optional<std::string> Take(const std::string& name) {
    auto node = values_.extract(name);
    return node ? std::optional(node.mapped()) : std::nullopt;
  }

  std::optional<uint32_t> TakeNumber(const std::string& name) {
    const std::optional<std::string> text = Take(name);
    return text ? std::optional<uint32_t>(std::stoll(*text)) : std::nullopt;
  }

  bool empty() const { return values_.empty(); }

 private:
  std::map<std::string, std::string> values_;
};

void MakeTcp(const std::string& letters, uint32_t own_seq, uint32_t peer_seq, Arguments& arguments,
             FrameSpec& spec) {
  constexpr absl::string_view kFlags = "FSRPAUEC";
  spec.proto = IPPROTO_TCP;
  spec.tcp_flags = 0;
  for (const char letter : letters == "-" ? "" : letters) {
    const size_t bit = kFlags.find(letter);
    if (bit == kFlags.npos) Must(absl::InvalidArgumentError("no such packet: " + letters));
    spec.tcp_flags |= 1U << bit;
  }
  spec.tcp_seq = own_seq + arguments.TakeNumber("seq").value_or(-own_seq);
  spec.tcp_ack = peer_seq + arguments.TakeNumber("ack").value_or(-peer_seq);
  spec.tcp_window = arguments.TakeNumber("win").value_or(1000);
  spec.tcp_window_scale = arguments.TakeNumber("wscale");
  if (arguments.Take("sack-ok")) spec.tcp_options = {TCPOPT_SACK_PERMITTED, TCPOLEN_SACK_PERMITTED};
  if (const std::optional<uint32_t> end = arguments.TakeNumber("sack")) {
    spec.tcp_options = {TCPOPT_SACK, 10};
    for (const uint32_t edge : {peer_seq + *end - 1, peer_seq + *end}) {
      for (const int shift : {24, 16, 8, 0}) spec.tcp_options.push_back(edge >> shift);
    }
  }
}

// False if `kind` is not ICMP.
bool MakeIcmp(const std::string& kind, bool ipv6, Arguments& arguments, FrameSpec& spec) {
  using TypeAndCode = std::pair<uint16_t, uint16_t>;
  const std::map<std::string, std::array<TypeAndCode, 2>> types = {
      {"echo", {{{8, 0}, {128, 0}}}},      {"echo-reply", {{{0, 0}, {129, 0}}}},
      {"unreachable", {{{3, 3}, {1, 4}}}}, {"too-big", {{{3, 4}, {2, 0}}}},
      {"expired", {{{11, 0}, {3, 0}}}},
  };
  if (!types.contains(kind)) return false;
  spec.proto = ipv6 ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
  std::tie(spec.src_port, spec.dst_port) = types.at(kind)[ipv6];
  spec.icmp_id = arguments.TakeNumber("id").value_or(0);
  return true;
}

Step ParseStep(const std::string& line, const Cast& cast, Arguments& arguments,
               const std::string& kind, const std::vector<Frame>& earlier) {
  Step step = {.line = line, .from_client = line[0] == '>'};
  const size_t own = step.from_client ? 0 : 1;
  const std::array<uint16_t, 2> ports = {
      static_cast<uint16_t>(arguments.TakeNumber("port").value_or(40000)), 80};
  FrameSpec spec = {.eth_dst = PortMac(step.from_client ? 1 : 2),
                    .src = cast.addresses[own],
                    .dst = cast.addresses[1 - own],
                    .src_port = ports[own],
                    .dst_port = ports[1 - own],
                    .payload = std::string(arguments.TakeNumber("len").value_or(0), 'x')};
  if (kind == "sctp" || kind == "other") {
    spec.proto = kind == "sctp" ? uint8_t{IPPROTO_SCTP} : kExperimentalProtocol;
  } else if (kind != "udp" && !MakeIcmp(kind, cast.ipv6, arguments, spec)) {
    MakeTcp(kind, cast.initial_seqs[own], cast.initial_seqs[1 - own], arguments, spec);
  }
  if (const std::optional<uint32_t> about = arguments.TakeNumber("about")) {
    const Frame& quoted = earlier.at(*about - 1);
    spec.payload.assign(quoted.begin() + ETH_HLEN, quoted.end());
    step.is_icmp_error = true;
  }
  step.frame = BuildFrame(spec);
  if (arguments.Take("corrupt")) step.frame.back() ^= 1;
  step.frame.resize(std::max<size_t>(step.frame.size(), ETH_ZLEN));
  step.delay = absl::Milliseconds(arguments.TakeNumber("after").value_or(0));
  for (const char* verdict : kVerdicts) {
    if (arguments.Take(verdict)) step.verdict = verdict;
  }
  step.linux_verdict = arguments.Take("linux").value_or(step.verdict);
  return step;
}

}  // namespace

std::vector<Step> Instantiate(const std::string& script, bool ipv6) {
  const Cast cast = NextCast(ipv6);
  std::vector<Step> steps;
  std::vector<Frame> frames;
  for (const absl::string_view text : absl::StrSplit(script, '\n', absl::SkipWhitespace())) {
    const std::string line(absl::StripAsciiWhitespace(text));
    const std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
    Arguments arguments(absl::MakeSpan(words).subspan(2));
    Step step = ParseStep(line, cast, arguments, words.at(1), frames);
    frames.push_back(step.frame);
    if (!arguments.Take("unsent")) steps.push_back(std::move(step));
    if (!arguments.empty()) Must(absl::InvalidArgumentError("an unknown word in: " + line));
  }
  return steps;
}

std::string VerdictIn(const Frame& frame) {
  const int first_word = frame.at(ETH_HLEN) << 8 | frame.at(ETH_HLEN + 1);
  const bool ipv6 = first_word >> 12 == 6;
  return kVerdicts.at(first_word >> (ipv6 ? 6 : 2) & 63);
}

}  // namespace flowtier
