#include "controller/frontend/ovsdb/client.h"

#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "spdlog/spdlog.h"

namespace flowtier::ovsdb {
namespace {

constexpr char kDatabase[] = "Open_vSwitch";
constexpr size_t kLongestMessage = 256 << 20;

// For devices that are not there yet, and for the state of controllers.
constexpr absl::Duration kPollingPeriod = absl::Seconds(1);

Json MonitorRequest() {
  Json tables;
  for (const char* table : {"Open_vSwitch", "Bridge", "Port", "Interface", "Controller", "SSL",
                            "Flow_Table", "Datapath", "CT_Zone", "CT_Timeout_Policy", "Mirror",
                            "QoS", "Queue", "sFlow", "IPFIX", "Flow_Sample_Collector_Set"})
    tables[table] = Json::object();
  return Json::array({kDatabase, nullptr, std::move(tables)});
}

// Of a request, or of one of a transaction's operations. Null if there is none.
const Json& ErrorIn(const Json& reply) {
  for (const Json& result : Member(reply, "result")) {
    if (!Member(result, "error").is_null()) return result;
  }
  return Member(reply, "error");
}

}  // namespace

class Client::Connection {
 public:
  Connection(Client& client, Stream& stream)
      : client_(client),
        stream_(stream),
        rpc_(stream, kLongestMessage),
        events_(client.switch_.Events().entities) {}

  absl::Status Run() {
    rpc_.Request("lock", Json::array({"ovs_vswitchd"}), "lock");
    rpc_.Request("monitor", MonitorRequest(), "monitor");
    for (;;) {
      for (;;) {
        ASSIGN_OR_RETURN(const std::optional<Json> message, rpc_.Receive());
        if (!message) break;
        RETURN_IF_ERROR(Handle(*message));
      }
      TakeEvents();
      const bool may_act = has_lock_ && has_replica_ && !is_reporting_;
      if (may_act) Act(MonotonicNow());
      RETURN_IF_ERROR(stream_.Wait(may_act ? next_poll_ - MonotonicNow() : absl::InfiniteDuration(),
                                   {events_.Fd()}));
    }
  }

 private:
  absl::Status Handle(const Json& message) {
    const Json& method = Member(message, "method");
    const Json& parameters = Member(message, "params");
    if (method == "locked" || method == "stolen") has_lock_ = method == "locked";
    if (method == "update" && parameters.is_array() && parameters.size() == 2)
      Update(parameters[1]);
    if (!method.is_null()) return absl::OkStatus();

    const Json& id = Member(message, "id");
    const Json& result = Member(message, "result");
    if (const Json& error = ErrorIn(message); !error.is_null())
      return absl::UnavailableError("the database has refused a request: " + error.dump());
    if (id == "transact") is_reporting_ = false;
    if (id == "monitor") {
      Update(result);
      has_replica_ = true;
    }
    if (id == "lock") {
      has_lock_ = Member(result, "locked") == true;
      if (!has_lock_)
        spdlog::warn("another ovs-vswitchd has the database; this one waits until that has ended");
    }
    return absl::OkStatus();
  }

  void Update(const Json& tables) {
    if (replica_.Update(tables, std::not_fn(IsStatusColumn))) plan_.reset();
  }

  void TakeEvents() {
    const std::optional<std::vector<Event>> events = events_.Take();
    const auto is_of_port = [](const Event& event) {
      return std::holds_alternative<std::shared_ptr<const PortView>>(event.subject);
    };
    ports_changed_ |= !events || std::ranges::any_of(*events, is_of_port);
  }

  bool FollowsAnAddress() const {
    return std::ranges::any_of(plan_->bridges, [](const BridgePlan& bridge) {
      return std::ranges::any_of(bridge.monitors,
                                 [](const MonitorPlan& it) { return !it.agent_device.empty(); });
    });
  }

  void Act(absl::Time now) {
    const bool is_new = !plan_;
    if (!is_new && !ports_changed_ && now < next_poll_) return;
    if (is_new) {
      plan_ = Plan::Of(replica_);
      client_.reconciler_.ForgetRefusals();
    }
    if (is_new || ports_changed_ || !client_.logged_.errors.empty() || FollowsAnAddress()) {
      outcome_ = client_.reconciler_.Apply(*plan_);
      client_.Log(LogLines::Of(outcome_));
      client_.configured_();
    }
    const bool periodic = now >= next_statistics_;
    Json operations = Report(replica_, outcome_, client_.switch_, client_.reconciler_, periodic);
    ports_changed_ = false;
    next_poll_ = now + kPollingPeriod;
    if (periodic) next_statistics_ = now + outcome_.statistics_period;
    if (operations.empty()) return;
    operations.insert(operations.begin(), kDatabase);
    rpc_.Request("transact", std::move(operations), "transact");
    is_reporting_ = true;
  }

  Client& client_;
  Stream& stream_;
  JsonRpc rpc_;
  EventLog::Reader events_;
  Replica replica_;
  std::optional<Plan> plan_;  // Unset once the rows have changed.
  Plan outcome_;
  bool has_lock_ = false;
  bool has_replica_ = false;
  bool is_reporting_ = false;
  bool ports_changed_ = false;
  absl::Time next_poll_;
  absl::Time next_statistics_;
};

absl::Status Client::Serve(Stream& stream) { return Connection(*this, stream).Run(); }

void Client::Log(LogLines lines) {
  for (const std::string& line : lines.errors) {
    if (!logged_.errors.contains(line)) spdlog::warn("{}", line);
  }
  for (const std::string& line : lines.notes) {
    if (!logged_.notes.contains(line)) spdlog::info("{}", line);
  }
  logged_ = std::move(lines);
}

}  // namespace flowtier::ovsdb
