#include "controller/export/ipfix.h"

#include <netinet/in.h>

#include <numeric>
#include <vector>

#include "absl/time/clock.h"
#include "datapath/base/wire.h"
#include "datapath/model/prerequisite.h"

namespace flowtier {
namespace {

constexpr uint16_t kTemplateSet = 2;
constexpr uint16_t kOptionsTemplateSet = 3;
constexpr uint16_t kEthernetTemplate = 256;
constexpr uint16_t kIpv4Template = 257;
constexpr uint16_t kIpv6Template = 258;
constexpr uint16_t kSamplingTemplate = 259;

// An information element of IANA's, and its value in one record.
struct Element {
  uint16_t id;
  uint16_t bytes;
  absl::uint128 value;
};

using Elements = std::vector<Element>;

uint64_t MacValue(const __u8 (&mac)[6]) {
  return std::accumulate(mac, mac + sizeof(mac), uint64_t{0},
                         [](uint64_t high, uint8_t byte) { return high << 8 | byte; });
}

// What tells flows apart.
Elements KeyElements(uint16_t template_id, const Sample& sample) {
  const FlowKey& key = sample.key;
  Elements elements = {
      {138, 4, sample.point},                                                 // observationPointId
      {10, 4, sample.input},                                                  // ingressInterface
      {14, 4, sample.output != Sample::kSeveralOutputs ? sample.output : 0},  // egressInterface
      {56, 6, MacValue(key.eth_src)},                                         // sourceMacAddress
      {80, 6, MacValue(key.eth_dst)},            // destinationMacAddress
      {58, 2, ntohs(key.vlan_tci[0]) & 0x0fff},  // vlanId
      {256, 2, ntohs(key.eth_type)},             // ethernetType
  };
  if (template_id == kEthernetTemplate) return elements;
  const bool ipv4 = template_id == kIpv4Template;
  const auto address = [&](uint16_t if_ipv4, uint16_t if_ipv6, std::optional<IpAddress> value) {
    return Element{ipv4 ? if_ipv4 : if_ipv6, static_cast<uint16_t>(ipv4 ? 4 : 16),
                   value.value_or(IpAddress()).Value()};
  };
  // As in NetFlow, ICMP has its type and code in the destination port.
  const bool icmp = Meets(key, Prerequisite::kIcmp) || Meets(key, Prerequisite::kIcmpv6);
  const uint16_t source = ntohs(key.tp_src);
  const uint16_t destination = ntohs(key.tp_dst);
  elements.insert(
      elements.end(),
      {
          address(8, 27, sample.Source()),
          address(12, 28, sample.Destination()),
          {4, 1, key.ip_proto},                                     // protocolIdentifier
          {5, 1, key.ip_tos},                                       // ipClassOfService
          {7, 2, icmp ? 0 : source},                                // sourceTransportPort
          {11, 2, icmp ? source << 8 | destination : destination},  // destinationTransportPort
      });
  return elements;
}

Elements TotalElements(const auto& totals) {
  return {
      {6, 2, totals.tcp_flags},                    // tcpControlBits
      {2, 8, totals.counts.packets},               // packetDeltaCount
      {1, 8, totals.ip_bytes},                     // octetDeltaCount
      {352, 8, totals.counts.bytes},               // layer2OctetDeltaCount
      {152, 8, absl::ToUnixMillis(totals.first)},  // flowStartMilliseconds
      {153, 8, absl::ToUnixMillis(totals.last)},   // flowEndMilliseconds
  };
}

// With samplingAlgorithm beside them, nfcapd would not scale its counts by the interval.
Elements SamplingElements(uint32_t domain, uint32_t one_in) {
  return {
      {149, 4, domain},  // observationDomainId, which is the scope
      {34, 4, one_in},   // samplingInterval
  };
}

void WriteValues(wire::Writer out, const Elements& elements) {
  for (const auto& [id, bytes, value] : elements) out.Number(value, bytes);
}

void WriteSpecifiers(wire::Writer out, const Elements& elements) {
  for (const auto& [id, bytes, value] : elements) out.U16(id).U16(bytes);
}

void WriteSet(wire::Writer out, uint16_t id, auto write_records) {
  const size_t start = out.Size();
  out.U16(id).U16(0);
  write_records();
  out.SetLength(start + 2, start);
}

}  // namespace

IpfixExporter::~IpfixExporter() {
  for (Flush(); !unsent_.empty(); Flush()) absl::SleepFor(absl::Milliseconds(2));
}

void IpfixExporter::Flush() {
  constexpr int kMessagesAtOnce = 48;
  for (int i = 0; i < kMessagesAtOnce && !unsent_.empty(); ++i) {
    collectors_.Send(unsent_.front());
    unsent_.pop_front();
  }
}

void IpfixExporter::Add(const Sample& sample) {
  constexpr size_t kMostFlows = 1 << 16;
  const std::optional<IpAddress> source = sample.Source();
  const uint16_t template_id = !source                                  ? kEthernetTemplate
                               : Meets(sample.key, Prerequisite::kIpv4) ? kIpv4Template
                                                                        : kIpv6Template;
  std::string key;
  WriteValues(wire::Writer(key), KeyElements(template_id, sample));
  const auto [flow, is_new] = domains_[sample.domain].flows.try_emplace(
      std::move(key), Totals{.template_id = template_id, .first = sample.time});
  Totals& totals = flow->second;
  totals.tcp_flags |= ntohs(sample.key.tcp_flags);
  totals.counts += {1, sample.length};
  totals.ip_bytes += sample.ip_bytes;
  totals.last = sample.time;
  if (is_new && ++flows_ == kMostFlows) SendAll();
}

void IpfixExporter::SendAll() {
  flows_ = 0;
  while (!unsent_.empty()) Flush();
  for (auto& [id, domain] : domains_) {
    if (domain.flows.empty()) continue;
    SendTemplates(id, domain);
    std::map<uint16_t, std::vector<std::string>> by_template;
    for (const auto& [key, totals] : std::exchange(domain.flows, {}))
      WriteValues(wire::Writer(by_template[totals.template_id].emplace_back(key)),
                  TotalElements(totals));
    for (const auto& [template_id, all] : by_template) {
      const size_t in_message = Collectors::kMessageBytes / all[0].size();
      for (size_t first = 0; first < all.size(); first += in_message) {
        const auto records = absl::MakeConstSpan(all).subspan(first, in_message);
        std::string set;
        WriteSet(wire::Writer(set), template_id, [&] {
          for (const std::string& record : records) set += record;
        });
        Send(id, domain, set, records.size());
      }
    }
  }
}

// They go ahead of every report, since a collector may have started meanwhile.
void IpfixExporter::SendTemplates(uint32_t id, Domain& domain) {
  std::string sets;
  wire::Writer out(sets);
  WriteSet(out, kTemplateSet, [&] {
    for (const uint16_t template_id : {kEthernetTemplate, kIpv4Template, kIpv6Template}) {
      Elements elements = KeyElements(template_id, {});
      std::ranges::copy(TotalElements(Totals()), std::back_inserter(elements));
      WriteSpecifiers(out.U16(template_id).U16(elements.size()), elements);
    }
  });
  const bool has_rate = spec_.sampling != 0 && id == spec_.observation_domain;
  if (has_rate) {
    const Elements elements = SamplingElements(id, spec_.sampling);
    WriteSet(out, kOptionsTemplateSet, [&] {
      WriteSpecifiers(out.U16(kSamplingTemplate).U16(elements.size()).U16(1), elements);
    });
    WriteSet(out, kSamplingTemplate, [&] { WriteValues(out, elements); });
  }
  Send(id, domain, sets, has_rate ? 1 : 0);
}

void IpfixExporter::Send(uint32_t id, Domain& domain, absl::string_view sets, uint32_t records) {
  constexpr uint16_t kVersion = 10;
  wire::Writer out(unsent_.emplace_back());
  out.U16(kVersion).U16(0).U32(absl::ToUnixSeconds(absl::Now())).U32(domain.sequence).U32(id);
  out.Bytes(sets).SetLength(2, 0);
  domain.sequence += records;
}

}  // namespace flowtier
