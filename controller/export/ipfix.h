// IpfixExporter: RFC 7011. It sums the samples of each flow, and reports them all after each
// interval. The counts are of the samples, and an options record tells the rate.

#ifndef FLOWTIER_CONTROLLER_EXPORT_IPFIX_H_
#define FLOWTIER_CONTROLLER_EXPORT_IPFIX_H_

#include <deque>
#include <map>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "controller/export/exporter.h"

namespace flowtier {

class IpfixExporter final : public Exporter {
 public:
  explicit IpfixExporter(const ExportSpec& spec) : Exporter(spec, 4739), spec_(spec) {}

  ~IpfixExporter() override;

  void Add(const Sample& sample) override;
  // A large report goes out over many calls, since it would overflow sockets at both ends.
  void Flush() override;
  void Report(CounterSource /*counters*/) override { SendAll(); }

 private:
  struct Totals {
    uint16_t template_id = 0;
    uint16_t tcp_flags = 0;
    Counts counts;
    uint64_t ip_bytes = 0;
    absl::Time first;
    absl::Time last;
  };

  struct Domain {
    absl::flat_hash_map<std::string, Totals> flows;  // By the start of their records.
    uint32_t sequence = 0;                           // How many records it has sent.
  };

  void SendAll();
  void SendTemplates(uint32_t id, Domain& domain);
  void Send(uint32_t id, Domain& domain, absl::string_view sets, uint32_t records);

  const ExportSpec spec_;
  std::map<uint32_t, Domain> domains_;
  size_t flows_ = 0;
  std::deque<std::string> unsent_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_IPFIX_H_
