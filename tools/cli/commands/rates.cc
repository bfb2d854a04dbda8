#include "tools/cli/commands/rates.h"

#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/words.h"

namespace flowtier::cli {
namespace {

constexpr std::pair<absl::string_view, uint32_t> kBitUnits[] = {
    {"gbit", 1'000'000}, {"mbit", 1'000}, {"kbit", 1}};

// A bare number is refused, since tools disagree on what its unit would be.
absl::StatusOr<uint32_t> ParseKilobits(absl::string_view text) {
  if (text == "none" || text == "0") return 0;
  for (const auto& [unit, kilobits] : kBitUnits) {
    double number = 0;
    if (absl::EndsWithIgnoreCase(text, unit) &&
        absl::SimpleAtod(text.substr(0, text.size() - unit.size()), &number) &&
        number * kilobits >= 1 && number * kilobits <= UINT32_MAX)
      return std::llround(number * kilobits);
  }
  return text::Invalid(text::Quoted(text), " is not as in 500kbit, 10mbit or 2.5gbit, nor none");
}

absl::StatusOr<uint32_t> ParseCount(absl::string_view text) {
  uint32_t number = 0;
  if (text == "none" || absl::SimpleAtoi(text, &number)) return number;
  return text::Invalid(text::Quoted(text), " is not a 32-bit number");
}

absl::StatusOr<v1::Port::Shaping::Queue> ParseQueue(absl::string_view text) {
  v1::Port::Shaping::Queue queue;
  text::Settings settings;
  bool has_id = false;
  RETURN_IF_ERROR(text::ForEachItem(text, {}, [&](const text::Item& item) -> absl::Status {
    const bool is_id = !std::exchange(has_id, true);
    if (!is_id && item.key != "min" && item.key != "max" && item.key != "burst" &&
        item.key != "priority")
      return text::UnknownOption(item.key, {"min", "max", "burst", "priority"});
    ASSIGN_OR_RETURN(const uint32_t value, is_id                    ? ParseCount(item.text)
                                           : item.key == "priority" ? ParseCount(item.value)
                                                                    : ParseKilobits(item.value));
    if (is_id) queue.set_id(value);
    if (item.key == "min") queue.set_min_kbps(value);
    if (item.key == "max") queue.set_max_kbps(value);
    if (item.key == "burst") queue.set_burst_kilobits(value);
    if (item.key == "priority") queue.set_priority(value);
    return settings.Note(item);
  }));
  if (!has_id) return text::Invalid("a queue begins with its number");
  return queue;
}

}  // namespace

absl::Status ApplyRateFlags(const PortFlags& flags, v1::Port& port) {
  const auto set = [](const char* flag, const std::optional<std::string>& text, auto parse,
                      auto& message, auto setter) -> absl::Status {
    if (!text) return absl::OkStatus();
    const absl::StatusOr<uint32_t> value = parse(*text);
    if (value.ok()) (message.*setter)(*value);
    return WithContext(value.status(), flag);
  };
  using Policing = v1::Port::Policing;
  Policing& policing = *port.mutable_policing();
  RETURN_IF_ERROR(set("--police", flags.police, ParseKilobits, policing, &Policing::set_kbps));
  RETURN_IF_ERROR(set("--police-packets", flags.police_packets, ParseCount, policing,
                      &Policing::set_packets_per_second));
  if (policing.kbps() == 0) policing.clear_burst_kilobits();
  if (policing.packets_per_second() == 0) policing.clear_burst_packets();
  RETURN_IF_ERROR(set("--police-burst", flags.police_burst, ParseKilobits, policing,
                      &Policing::set_burst_kilobits));
  RETURN_IF_ERROR(set("--police-packets-burst", flags.police_packets_burst, ParseCount, policing,
                      &Policing::set_burst_packets));
  if (policing.ByteSizeLong() == 0) port.clear_policing();

  if (!flags.max_rate && flags.queues.empty()) return absl::OkStatus();
  v1::Port::Shaping& shaping = *port.mutable_shaping();
  RETURN_IF_ERROR(
      set("--max-rate", flags.max_rate, ParseKilobits, shaping, &v1::Port::Shaping::set_max_kbps));
  if (!flags.queues.empty()) shaping.clear_queues();
  for (const std::string& text : flags.queues) {
    if (text == "none") continue;
    const absl::StatusOr<v1::Port::Shaping::Queue> queue = ParseQueue(text);
    RETURN_IF_ERROR(WithContext(queue.status(), "--queue"));
    *shaping.add_queues() = *queue;
  }
  if (shaping.ByteSizeLong() == 0) port.clear_shaping();
  return absl::OkStatus();
}

std::string FormatKilobits(uint32_t kilobits) {
  for (const auto& [unit, size] : kBitUnits) {
    if (kilobits != 0 && kilobits % size == 0) return absl::StrCat(kilobits / size, unit);
  }
  return "";
}

std::string FormatPolicing(const v1::Port::Policing& policing) {
  std::vector<std::string> parts;
  if (policing.kbps() != 0) parts.push_back(FormatKilobits(policing.kbps()));
  if (policing.burst_kilobits() != 0)
    parts.push_back("burst " + FormatKilobits(policing.burst_kilobits()));
  if (policing.packets_per_second() != 0)
    parts.push_back(absl::StrCat(policing.packets_per_second(), " packets a second"));
  if (policing.burst_packets() != 0)
    parts.push_back(absl::StrCat("burst ", policing.burst_packets()));
  return absl::StrJoin(parts, ", ");
}

std::string FormatQueue(const v1::Port::Shaping::Queue& queue) {
  std::string text = absl::StrCat(queue.id());
  for (const auto& [key, kilobits] :
       {std::pair(",min=", queue.min_kbps()), std::pair(",max=", queue.max_kbps()),
        std::pair(",burst=", queue.burst_kilobits())}) {
    if (kilobits != 0) absl::StrAppend(&text, key, FormatKilobits(kilobits));
  }
  if (queue.priority() != 0) absl::StrAppend(&text, ",priority=", queue.priority());
  return text;
}

}  // namespace flowtier::cli
