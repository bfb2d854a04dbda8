#include "datapath/text/values.h"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/text/vocabulary.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

struct NamedBits {
  absl::string_view name;
  uint16_t value;
  uint16_t mask = value;
};

constexpr uint16_t kFragBits = FT_FRAG_ANY | FT_FRAG_LATER;
constexpr NamedBits kFragments[] = {
    {"no", 0, kFragBits},
    {"yes", FT_FRAG_ANY},
    {"first", FT_FRAG_ANY, kFragBits},
    {"later", kFragBits},
    {"not_later", 0, FT_FRAG_LATER},
};

constexpr NamedBits kTcpFlagNames[] = {
    {"fin", 0x001}, {"syn", 0x002},   {"rst", 0x004},   {"psh", 0x008},
    {"ack", 0x010}, {"urg", 0x020},   {"ece", 0x040},   {"cwr", 0x080},
    {"ns", 0x100},  {"[200]", 0x200}, {"[400]", 0x400}, {"[800]", 0x800},
};

constexpr NamedBits kCtStates[] = {
    {"new", kCtNew},        {"est", kCtEstablished},     {"rel", kCtRelated},
    {"rpl", kCtReply},      {"inv", kCtInvalid},         {"trk", kCtTracked},
    {"snat", kCtSourceNat}, {"dnat", kCtDestinationNat},
};

// Empty unless the field is a set of flags.
absl::Span<const NamedBits> FlagsOf(const FieldInfo& field) {
  if (field.format == Format::kTcpFlags) return kTcpFlagNames;
  return field.format == Format::kCtState ? kCtStates : absl::Span<const NamedBits>();
}

bool IsDecimal(absl::string_view text) {
  return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit);
}

absl::StatusOr<FieldValue> ParseDigits(absl::string_view text, size_t prefix, unsigned base,
                                       FieldValue max) {
  if (text.empty()) return Invalid("a number is missing");
  FieldValue value = 0;
  bool overflowed = false;
  for (const char c : text.substr(prefix)) {
    const unsigned digit = absl::ascii_isdigit(c)    ? c - '0'
                           : absl::ascii_isxdigit(c) ? absl::ascii_tolower(c) - 'a' + 10
                                                     : base;
    if (digit >= base) {
      return Invalid(Quoted(text), " is not a number",
                     IsDecimal(text) ? ": a leading 0 means octal" : "");
    }
    // The division is slow, and only an IPv6 address gets far enough to need it.
    overflowed |= value > UINT64_MAX && value > (absl::Uint128Max() - digit) / base;
    value = value * base + digit;
  }
  if (!overflowed && value <= max) return value;
  return Invalid(Quoted(text), " is out of range: the largest is ",
                 base == 16 ? absl::StrFormat("%#x", max) : absl::StrFormat("%d", max));
}

// Reads `count` bytes between separators, as in a MAC or IPv4 address.
std::optional<FieldValue> ParseOctets(absl::string_view text, int count, char separator, int base) {
  uint64_t value = 0;
  const char* at = text.data();
  const char* const end = at + text.size();
  for (int i = 0; i < count; ++i) {
    if (i > 0 && (at == end || *at++ != separator)) return std::nullopt;
    uint8_t octet = 0;
    const auto [next, error] = std::from_chars(at, end, octet, base);
    if (error != std::errc()) return std::nullopt;
    value = value << 8 | octet;
    at = next;
  }
  return at == end ? std::optional<FieldValue>(value) : std::nullopt;
}

std::optional<FieldValue> ParseIpv6(absl::string_view text) {
  uint8_t bytes[16];
  if (absl::StrContains(text, '\0') || inet_pton(AF_INET6, std::string(text).c_str(), bytes) != 1) {
    return std::nullopt;
  }
  FieldValue value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

absl::StatusOr<FieldValue> ParseValue(const FieldInfo& field, absl::string_view text) {
  switch (field.format) {
    case Format::kMac:
      if (const auto value = ParseOctets(text, 6, ':', 16)) return *value;
      return Invalid(Quoted(text), " is not a MAC address, such as 02:00:00:00:00:01");
    case Format::kIpv4:
      if (const auto value = ParseOctets(text, 4, '.', 10)) return *value;
      return Invalid(Quoted(text), " is not an IPv4 address: four numbers from 0 to 255");
    case Format::kIpv6:
      if (const auto value = ParseIpv6(text)) return *value;
      return Invalid(Quoted(text), " is not an IPv6 address");
    default:
      return ParseNumber(text, field.AllOnes());
  }
}

bool IsIpAddress(const FieldInfo& field) {
  return field.format == Format::kIpv4 || field.format == Format::kIpv6;
}

FieldValue PrefixMask(const FieldInfo& field, int length) {
  return length == 0 ? 0 : field.AllOnes() << (field.bits - length) & field.AllOnes();
}

absl::StatusOr<FieldValue> ParseFieldMask(const FieldInfo& field, absl::string_view text) {
  if (!IsIpAddress(field) || !IsDecimal(text)) return ParseValue(field, text);
  ASSIGN_OR_RETURN(const FieldValue length, ParseDigits(text, 0, 10, field.bits));
  return PrefixMask(field, static_cast<int>(length));
}

template <typename Table>
absl::StatusOr<NamedBits> ParseName(const Table& table, const char* what, absl::string_view name) {
  if (const NamedBits* found = Find(table, name)) return *found;
  std::vector<absl::string_view> names;
  AppendNames(table, names);
  return Invalid("unknown ", what, " ", Quoted(name), Suggestion(name, names));
}

// "+syn-ack" leaves the other flags open; "syn|ack" wants them clear.
absl::StatusOr<FieldBits> ParseFlags(const FieldInfo& field, absl::string_view text) {
  const bool signs = text.front() == '+' || text.front() == '-';
  FieldBits bits = {field.id, 0, 0};
  for (const absl::string_view name :
       absl::StrSplit(text.substr(signs ? 1 : 0), absl::ByAnyChar(signs ? "+-" : "|"))) {
    ASSIGN_OR_RETURN(
        const NamedBits flag,
        ParseName(FlagsOf(field),
                  field.format == Format::kCtState ? "connection state" : "TCP flag", name));
    if ((bits.mask & flag.mask) != 0) return Invalid(Quoted(name), " is given twice");
    bits.mask |= flag.mask;
    if (!signs || name.data()[-1] == '+') bits.value |= flag.value;
  }
  if (!signs) bits.mask = field.AllOnes();
  return bits;
}

std::string FormatFlags(const FieldBits& bits, bool exact) {
  std::string text;
  for (const NamedBits& flag : FlagsOf(Describe(bits.field))) {
    const bool set = (bits.value & flag.value) != 0;
    if (exact && set) absl::StrAppend(&text, text.empty() ? "" : "|", flag.name);
    if (!exact && (bits.mask & flag.mask) != 0) absl::StrAppend(&text, set ? "+" : "-", flag.name);
  }
  return text.empty() ? "0" : text;
}

}  // namespace

absl::StatusOr<FieldValue> ParseNumber(absl::string_view text, FieldValue max) {
  if (text.size() > 2 && absl::StartsWithIgnoreCase(text, "0x")) {
    return ParseDigits(text, 2, 16, max);
  }
  return ParseDigits(text, 0, absl::StartsWith(text, "0") ? 8 : 10, max);
}

absl::StatusOr<PortNumber> ParsePort(absl::string_view text, const PortNames& ports) {
  if (text.empty()) return Invalid("a port is missing");
  if (IsDecimal(text)) {
    ASSIGN_OR_RETURN(const FieldValue number, ParseDigits(text, 0, 10, UINT16_MAX));
    return PortNumber{static_cast<uint16_t>(number)};
  }
  if (Is(text, "local")) return kLocalPort;
  if (Is(text, "any") || Is(text, "none")) return kNoPort;

  const absl::StatusOr<std::string> name = ParsePortName(text, ports);
  if (name.ok()) return ports.at(*name);
  if (Is(text, "controller")) return kControllerPort;
  if (Is(text, "normal") || Is(text, "table")) {
    return Invalid("the Open vSwitch port ", Quoted(text), " is not supported here");
  }
  return name.status();
}

absl::StatusOr<std::string> ParsePortName(absl::string_view text, const PortNames& ports) {
  std::string name(text);
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  if (quoted && !absl::CUnescape(text.substr(1, text.size() - 2), &name)) {
    return Invalid(Quoted(text), " has a bad escape sequence");
  }
  if (ports.contains(name)) return name;
  std::vector<absl::string_view> names = {"LOCAL"};
  for (const auto& port : ports) names.push_back(port.first);
  return Invalid("the bridge has no port named ", Quoted(name), Suggestion(name, names));
}

std::string FormatPortName(const std::string& name) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_.-", c);
  };
  return std::ranges::all_of(name, is_plain) ? name : absl::StrCat("\"", absl::CEscape(name), "\"");
}

std::string FormatMac(absl::string_view bytes) {
  return absl::StrJoin(bytes, ":", [](std::string* out, uint8_t byte) {
    absl::StrAppend(out, absl::Hex(byte, absl::kZeroPad2));
  });
}

absl::StatusOr<FieldBits> ParseBits(const FieldInfo& field, absl::string_view text,
                                    const PortNames& ports) {
  if (text.empty()) return Invalid(field.name, " needs a value");
  const size_t slash = text.find('/');
  const bool masked = slash != absl::string_view::npos;
  const bool numeric = absl::ascii_isdigit(text.front());

  if (field.format == Format::kPort && !(numeric && masked)) {
    ASSIGN_OR_RETURN(const PortNumber port, ParsePort(text, ports));
    return FieldBits{field.id, Raw(port), field.AllOnes()};
  }
  if (field.format == Format::kFrag && !numeric) {
    ASSIGN_OR_RETURN(const NamedBits kind, ParseName(kFragments, "kind of fragment", text));
    return FieldBits{field.id, kind.value, kind.mask};
  }
  if (!FlagsOf(field).empty() && !numeric) return ParseFlags(field, text);

  ASSIGN_OR_RETURN(const FieldValue value, ParseValue(field, text.substr(0, slash)));
  if (!masked) return FieldBits{field.id, value, field.AllOnes()};
  ASSIGN_OR_RETURN(const FieldValue mask, ParseFieldMask(field, text.substr(slash + 1)));
  return FieldBits{field.id, value & mask, mask};
}

std::optional<MacAddress> ParseMac(absl::string_view text) {
  const FieldInfo& field = Describe(Field::kEthSrc);
  absl::StatusOr<FieldBits> bits = ParseBits(field, text, {});
  if (!bits.ok() || bits->mask != field.AllOnes()) return std::nullopt;
  MacAddress mac;
  for (auto byte = mac.rbegin(); byte != mac.rend(); bits->value >>= 8)
    *byte++ = static_cast<uint8_t>(bits->value);
  return mac;
}

absl::StatusOr<FieldBits> ParseTos(absl::string_view text) {
  ASSIGN_OR_RETURN(const uint8_t tos, ParseInteger<uint8_t>(text));
  if (tos % (1 << kTosShift) != 0) {
    return Invalid("nw_tos must be a multiple of 4; its low two bits are nw_ecn");
  }
  return FieldBits{Field::kIpDscp, tos >> kTosShift, Describe(Field::kIpDscp).AllOnes()};
}

std::string FormatValue(const FieldInfo& field, FieldValue value) {
  const auto byte = [&](int i) {
    return static_cast<uint8_t>(value >> (field.bits - 8 * (i + 1)));
  };
  switch (field.format) {
    case Format::kMac:
      return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", byte(0), byte(1), byte(2), byte(3),
                             byte(4), byte(5));
    case Format::kIpv4:
      return absl::StrCat(byte(0), ".", byte(1), ".", byte(2), ".", byte(3));
    case Format::kIpv6: {
      uint8_t bytes[16];
      for (int i = 0; i < 16; ++i) bytes[i] = byte(i);
      char text[INET6_ADDRSTRLEN];
      return inet_ntop(AF_INET6, bytes, text, sizeof(text));
    }
    case Format::kHex:
      if (field.IsMetadata()) return absl::StrFormat("%#x", value);
      return absl::StrFormat("0x%0*x", (field.bits + 3) / 4, value);
    case Format::kPort:
      if (value == Raw(kLocalPort)) return "LOCAL";
      [[fallthrough]];
    default:
      return absl::StrCat(static_cast<uint64_t>(value));
  }
}

std::string FormatBits(const FieldBits& bits) {
  const FieldInfo& field = Describe(bits.field);
  const bool exact = bits.mask == field.AllOnes();
  const size_t flags = FlagsOf(field).size();
  if (flags != 0 && (exact ? bits.value : bits.mask) >> flags == 0) return FormatFlags(bits, exact);
  if (field.format == Format::kFrag) {
    for (const NamedBits& kind : kFragments) {
      if (bits.value == kind.value && bits.mask == kind.mask) return std::string(kind.name);
    }
  }
  if (exact) return FormatValue(field, bits.value);

  if (IsIpAddress(field)) {
    const int length = std::popcount(absl::Uint128High64(bits.mask)) +
                       std::popcount(absl::Uint128Low64(bits.mask));
    if (bits.mask == PrefixMask(field, length)) {
      return absl::StrCat(FormatValue(field, bits.value), "/", length);
    }
  } else if (field.format != Format::kMac && field.format != Format::kHex) {
    return absl::StrFormat("0x%x/0x%x", bits.value, bits.mask);
  }
  return absl::StrCat(FormatValue(field, bits.value), "/", FormatValue(field, bits.mask));
}

}  // namespace flowtier::text
