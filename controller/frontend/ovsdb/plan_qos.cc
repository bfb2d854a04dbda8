#include "controller/frontend/ovsdb/plan_qos.h"

#include "controller/frontend/ovsdb/options.h"

namespace flowtier::ovsdb {
namespace {

// The database has bits. Rounding up keeps a small limit from becoming none.
uint32_t TakeKilobits(Options& options, const std::string& key) {
  const uint64_t bits = options.TakeNumber<uint64_t>(key).value_or(0);
  return std::min<uint64_t>(bits / 1000 + (bits % 1000 != 0 ? 1 : 0), UINT32_MAX);
}

// As in Open vSwitch, rates and priorities that are out of range are brought into it.
Shaping::Queue ReadQueue(const Row& row, uint32_t id, uint32_t port_kbps, Remarks& remarks) {
  constexpr uint32_t kLastPriority = 7;
  const std::string prefix = absl::StrCat("queue ", id, ":");
  if (row.Integer("dscp")) remarks.unsupported.push_back(prefix + "dscp");
  Options options(row, "other_config", remarks, prefix);
  Shaping::Queue queue = {
      .id = id,
      .min_kbps = TakeKilobits(options, "min-rate"),
      .max_kbps = TakeKilobits(options, "max-rate"),
      .burst_kilobits = TakeKilobits(options, "burst"),
      .priority = std::min(options.TakeNumber<uint32_t>("priority").value_or(0), kLastPriority)};
  if (port_kbps != 0) queue.min_kbps = std::min(queue.min_kbps, port_kbps);
  if (queue.max_kbps != 0) queue.max_kbps = std::max(queue.max_kbps, queue.min_kbps);
  return queue;
}

}  // namespace

void PlanPolicing(const Row& interface, PortPlan& plan) {
  constexpr uint32_t kUsualKilobits = 8000;
  constexpr uint32_t kUsualPackets = 16'000;
  const auto read = [&](const char* column, uint32_t unit, uint32_t if_zero = 0) -> uint32_t {
    const int64_t value = interface.Integer(column).value_or(0);
    return value > 0 ? std::min<int64_t>(value, UINT32_MAX / unit) * unit : if_zero;
  };
  Policing policing = {.kbps = read("ingress_policing_rate", 1),
                       .packets_per_second = read("ingress_policing_kpkts_rate", 1000)};
  if (policing.kbps != 0)
    policing.burst_kilobits = read("ingress_policing_burst", 1, kUsualKilobits);
  if (policing.packets_per_second != 0)
    policing.burst_packets = read("ingress_policing_kpkts_burst", 1000, kUsualPackets);

  if (plan.spec.options.kind == PortKind::kPatch || plan.spec.options.bond) {
    RemarkIfSet(interface, {"ingress_policing_rate", "ingress_policing_kpkts_rate"}, plan.remarks);
  } else if (const absl::Status status = Validate(policing); !status.ok()) {
    plan.remarks.DoWithout("ingress_policing_rate", status.message());
  } else {
    plan.spec.policing = policing;
  }
}

void PlanShaping(const Replica& replica, const Row& port, PortPlan& plan) {
  const std::optional<Row> qos = replica.Find("QoS", port.String("qos"));
  if (!qos || qos->String("type") == "linux-noop") return;
  if (qos->String("type") != "linux-htb")
    return plan.remarks.DoWithout("qos", "its type must be linux-htb");
  const PortKind kind = plan.spec.options.kind;
  if (kind == PortKind::kPatch || kind == PortKind::kTunnel)
    return plan.remarks.DoWithout("qos", "a patch or tunnel port has no queues");

  Options options(*qos, "other_config", plan.remarks, "qos:");
  Shaping shaping = {.max_kbps = TakeKilobits(options, "max-rate")};
  for (const auto& [key, uuid] : qos->Map("queues")) {
    const std::optional<Row> row = replica.Find("Queue", uuid);
    const uint32_t id = Options::ParseNumber<uint32_t>(key).value_or(UINT32_MAX);
    if (row && id <= kMaxQueue) {
      shaping.queues.push_back(ReadQueue(*row, id, shaping.max_kbps, plan.remarks));
    } else {
      plan.remarks.unsupported.push_back("queue " + key);
    }
  }
  std::ranges::sort(shaping.queues, {}, &Shaping::Queue::id);
  if (const absl::Status status = Validate(shaping); !status.ok())
    return plan.remarks.DoWithout("qos", status.message());
  plan.spec.options.shaping = std::move(shaping);
}

}  // namespace flowtier::ovsdb
