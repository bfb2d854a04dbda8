#include "controller/frontend/prometheus/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include <algorithm>
#include <exception>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "proto/version.h"

namespace flowtier {
namespace {

using SeriesLabels = std::vector<prometheus::ClientMetric::Label>;

// The families of one scrape. Those whose names end in _total are counters.
class Scrape {
 public:
  void Add(absl::string_view short_name, const char* help, double value,
           const SeriesLabels& labels = {}) {
    const std::string name = absl::StrCat("flowtier_", short_name);
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      const auto type = absl::EndsWith(name, "_total") ? prometheus::MetricType::Counter
                                                       : prometheus::MetricType::Gauge;
      family = families_.insert(family, {name, help, type, {}});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = labels;
    metric.counter.value = metric.gauge.value = value;
  }

  std::vector<prometheus::MetricFamily> Take() && { return std::move(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

void AddTier(const TierView& tier, Scrape& scrape) {
  const SeriesLabels labels = {{"tier", TierName(tier.kind)}};
  scrape.Add("tier_available", "Whether flows may be placed in the tier.", tier.unavailable.empty(),
             labels);
  scrape.Add("tier_flows", "Flows in the tier.", tier.traffic.flows, labels);
  if (tier.capacity != 0) {
    scrape.Add("tier_capacity_flows", "Flows that the tier can hold; xdp and tc-bpf share theirs.",
               tier.capacity, labels);
  }
  scrape.Add("tier_packets_total", "Packets whose fate the tier has decided.", tier.packets,
             labels);
  scrape.Add("tier_moves_in_total", "Flows that have come to the tier.", tier.traffic.moves_in,
             labels);
  scrape.Add("tier_moves_out_total", "Flows that have left the tier for another.",
             tier.traffic.moves_out, labels);
}

void AddPort(const PortView& port, Scrape& scrape) {
  const SeriesLabels labels = {{"bridge", port.config.spec.bridge},
                               {"port", port.config.spec.name}};
  scrape.Add("port_up", "Whether the port's device is up, with a carrier.", port.state.up, labels);
  scrape.Add("port_received_packets_total", "Packets that have come in by the port.",
             port.counts.received.packets, labels);
  scrape.Add("port_received_bytes_total", "Their bytes, with Ethernet headers.",
             port.counts.received.bytes, labels);
  scrape.Add("port_sent_packets_total", "Packets that rules have sent to the port.",
             port.counts.sent.packets, labels);
  scrape.Add("port_sent_bytes_total", "Their bytes, with Ethernet headers.", port.counts.sent.bytes,
             labels);
  scrape.Add("port_receive_drops_total", "Packets that its policing or its device has dropped.",
             port.counts.receive_drops, labels);
  scrape.Add("port_send_drops_total", "Packets for the port that it, or its device, has dropped.",
             port.counts.send_drops, labels);
  scrape.Add("port_receive_errors_total", "As its device counts them.", port.counts.receive_errors,
             labels);
  scrape.Add("port_send_errors_total", "As its device counts them.", port.counts.send_errors,
             labels);
}

void AddStatus(const StatusView& status, Scrape& scrape) {
  scrape.Add("build_info", "The daemon's release.", 1, {{"version", kVersion}});
  scrape.Add("uptime_seconds", "Time since the daemon started.",
             absl::ToDoubleSeconds(status.uptime));
  scrape.Add("bridges", "Bridges.", status.bridges);
  scrape.Add("ports", "Ports.", status.ports);
  scrape.Add("rules", "Rules.", status.rules);
  scrape.Add("connections", "Tracked connections.", status.connections);
  scrape.Add("max_connections", "How many can be tracked.", status.max_connections);
  scrape.Add("changes_total", "Writes that changed something, and rounds of learning or expiry.",
             status.revision);
  scrape.Add("revalidations_total", "Cached flows that a change has had translated again.",
             status.revalidations);
  scrape.Add("placement_round_seconds", "How long the last placement round took.",
             absl::ToDoubleSeconds(status.placement_round));
  for (const TierView& tier : status.tiers) AddTier(tier, scrape);
  for (size_t i = 0; i < kDropReasons; ++i) {
    scrape.Add("dropped_packets_total", "Dropped packets, by reason.",
               status.drops[static_cast<DropReason>(i)], {{"reason", kDropReasonNames[i]}});
  }
  for (size_t i = 0; i < status.workers.size(); ++i) {
    scrape.Add("worker_packets_total", "Packets whose fate the worker has decided.",
               status.workers[i].packets, {{"worker", absl::StrCat(i)}});
  }
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Switch& target) : switch_(target) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    Scrape scrape;
    std::vector<PortView> ports;
    AddStatus(switch_.GetStatus(&ports), scrape);
    for (const PortView& port : ports) AddPort(port, scrape);
    return std::move(scrape).Take();
  }

 private:
  Switch& switch_;
};

class HttpServer final : public MetricsServer {
 public:
  HttpServer(Switch& target, const std::string& address)
      : collector_(std::make_shared<Collector>(target)),
        exposer_(std::vector<std::string>{"listening_ports", address, "num_threads", "2",
                                          "request_timeout_ms", "3000"}) {
    exposer_.RegisterCollectable(collector_);
  }

 private:
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(Switch& target,
                                                                    const std::string& address) {
  try {
    return std::make_unique<HttpServer>(target, address);
  } catch (const std::exception&) {
    return absl::UnavailableError(absl::StrCat("--metrics: cannot listen on ", address,
                                               "; is it in use, or not this host's?"));
  }
}

}  // namespace flowtier
