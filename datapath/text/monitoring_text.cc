#include "datapath/text/monitoring_text.h"

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

struct ExportNumber {
  absl::string_view name;
  uint32_t ExportSpec::* member;
};

bool CopiesNothing(const MirrorSpec& mirror) {
  return !mirror.all && mirror.ingress.empty() && mirror.egress.empty();
}

constexpr ExportNumber kExportNumbers[] = {{"sampling", &ExportSpec::sampling},
                                           {"interval", &ExportSpec::interval},
                                           {"obs_domain_id", &ExportSpec::observation_domain},
                                           {"obs_point_id", &ExportSpec::observation_point}};

}  // namespace

absl::StatusOr<ResourceSpec> ParseMirror(absl::string_view text, const PortNames& ports) {
  MirrorSpec mirror;
  Settings settings;
  bool has_id = false;
  bool none = false;
  RETURN_IF_ERROR(ForEachItem(text, {}, [&](const Item& item) -> absl::Status {
    if (Is(item.key, "port") || Is(item.key, "ingress") || Is(item.key, "egress")) {
      ASSIGN_OR_RETURN(const std::string name, ParsePortName(item.value, ports));
      if (!Is(item.key, "egress")) mirror.ingress.push_back(name);
      if (!Is(item.key, "ingress")) mirror.egress.push_back(name);
      return absl::OkStatus();
    }
    if (Is(item.key, "vlan")) {
      ASSIGN_OR_RETURN(mirror.vlans.emplace_back(), ParseInteger<uint16_t>(item.value));
      return absl::OkStatus();
    }
    if (Is(item.key, "mirror")) {
      ASSIGN_OR_RETURN(mirror.id, ParseInteger<uint32_t>(item.value));
      has_id = true;
    } else if (item.IsFlag("all")) {
      mirror.all = true;
    } else if (item.IsFlag("none")) {
      none = true;
    } else if (Is(item.key, "output")) {
      ASSIGN_OR_RETURN(mirror.output, ParsePortName(item.value, ports));
    } else if (Is(item.key, "output_vlan")) {
      ASSIGN_OR_RETURN(mirror.output_vlan, ParseInteger<uint16_t>(item.value));
    } else {
      return UnknownOption(item.key, {"mirror", "all", "none", "port", "ingress", "egress", "vlan",
                                      "output", "output_vlan"});
    }
    return settings.Note(item);
  }));
  if (!has_id) return Invalid("give the mirror a number, as in mirror=1");
  if (none != CopiesNothing(mirror))
    return Invalid("a mirror needs either some ports to copy, or all, or none");
  RETURN_IF_ERROR(Validate(mirror));
  return mirror;
}

std::string FormatMirror(const MirrorSpec& mirror) {
  std::string out = absl::StrCat("mirror=", mirror.id, mirror.all ? ",all" : "");
  if (CopiesNothing(mirror)) out += ",none";
  const auto list = [&](const char* key, const std::vector<std::string>& ports) {
    for (const std::string& port : ports) absl::StrAppend(&out, key, FormatPortName(port));
  };
  if (mirror.ingress == mirror.egress) {
    list(",port=", mirror.ingress);
  } else {
    list(",ingress=", mirror.ingress);
    list(",egress=", mirror.egress);
  }
  for (const uint16_t vlan : mirror.vlans) absl::StrAppend(&out, ",vlan=", vlan);
  return mirror.output.empty() ? absl::StrCat(out, ",output_vlan=", mirror.output_vlan)
                               : absl::StrCat(out, ",output=", FormatPortName(mirror.output));
}

absl::StatusOr<ResourceSpec> ParseExport(absl::string_view text) {
  using enum ExportSpec::Protocol;
  ExportSpec spec;
  Settings settings;
  bool has_id = false;
  int protocols = 0;
  RETURN_IF_ERROR(ForEachItem(text, {}, [&](const Item& item) -> absl::Status {
    if (Is(item.key, "collector")) {
      ASSIGN_OR_RETURN(spec.collectors.emplace_back(), ExportSpec::Collector::Parse(item.value));
      return absl::OkStatus();
    }
    if (Is(item.key, "export")) {
      ASSIGN_OR_RETURN(spec.id, ParseInteger<uint32_t>(item.value));
      has_id = true;
    } else if (item.IsFlag("ipfix") || item.IsFlag("sflow")) {
      spec.protocol = item.IsFlag("ipfix") ? kIpfix : kSflow;
      ++protocols;
    } else if (const ExportNumber* number = Find(kExportNumbers, item.key)) {
      ASSIGN_OR_RETURN(spec.*number->member, ParseInteger<uint32_t>(item.value));
    } else if (Is(item.key, "agent")) {
      spec.agent = IpAddress::Parse(std::string(item.value));
      if (!spec.agent) return Invalid("it is not an IP address");
    } else {
      std::vector<absl::string_view> known = {"export", "ipfix", "sflow", "collector", "agent"};
      AppendNames(kExportNumbers, known);
      return UnknownOption(item.key, known);
    }
    return settings.Note(item);
  }));
  if (!has_id) return Invalid("give the export a number, as in export=1");
  if (protocols != 1) return Invalid("an export needs one of ipfix and sflow");
  RETURN_IF_ERROR(Validate(spec));
  return spec;
}

std::string FormatExport(const ExportSpec& spec) {
  std::string out = absl::StrCat(
      "export=", spec.id, spec.protocol == ExportSpec::Protocol::kIpfix ? ",ipfix" : ",sflow");
  for (const auto& collector : spec.collectors)
    absl::StrAppend(&out, ",collector=", collector.Text());
  for (const auto& [name, member] : kExportNumbers) {
    if (spec.*member != 0) absl::StrAppend(&out, ",", name, "=", spec.*member);
  }
  if (spec.agent) absl::StrAppend(&out, ",agent=", spec.agent->Text());
  return out;
}

}  // namespace flowtier::text
