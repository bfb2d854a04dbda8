#include "controller/frontend/grpc/service.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "controller/config/errors.h"
#include "controller/frontend/continuation.h"
#include "controller/frontend/grpc/decode.h"
#include "controller/frontend/grpc/encode.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "proto/version.h"

namespace flowtier {
namespace {

std::string RandomId() {
  std::random_device random;
  return absl::StrFormat("%08x%08x%08x%08x", random(), random(), random(), random());
}

// Gathers a list's items into replies that stay well under a client's default limit of 4 MB.
template <typename Reply, typename Item>
class Pager {
 public:
  using Items = google::protobuf::RepeatedPtrField<Item>* (Reply::*)();

  Pager(ReplyStream<Reply>& out, Items items) : out_(out), items_(items) {}

  // False once the caller has gone.
  bool Add(Item item) {
    constexpr size_t kReplyBytes = 256 << 10;
    if (bytes_ > kReplyBytes && !Flush()) return false;
    bytes_ += item.ByteSizeLong();
    (reply_.*items_)()->Add(std::move(item));
    return true;
  }

  Reply& Pending() { return reply_; }

  bool Flush() {
    bytes_ = 0;
    return out_.Send(std::exchange(reply_, {}));
  }

 private:
  ReplyStream<Reply>& out_;
  const Items items_;
  Reply reply_;
  size_t bytes_ = 0;
};

template <typename Reply, typename Items>
absl::Status SendList(const auto& views, ReplyStream<Reply>& out, Items* (Reply::*items)()) {
  Pager<Reply, typename Items::value_type> pager(out, items);
  for (const auto& view : views) {
    if (!pager.Add(Encode(view))) break;
  }
  pager.Flush();
  return absl::OkStatus();
}

// What a listed item holds, roughly, with what it points to or may keep from being freed.
constexpr int64_t kRuleBytes = 128;
constexpr int64_t kFlowBytes = Service::kMaxStreamedBytes / FlowViewer::kMostListed;

absl::Status CheckBridge(const Config& config, const std::string& name) {
  return name.empty() || config.FindBridge(name) != nullptr ? absl::OkStatus()
                                                            : NoSuchBridgeError(name);
}

bool Wanted(const Event& event, const v1::WatchRequest& request) {
  struct Test {
    const v1::WatchRequest& request;
    bool Owns(const std::string& owner) const {
      return request.owner().empty() || request.owner() == owner;
    }
    bool operator()(const RuleView& view) const { return Owns(view.rule->owner); }
    bool operator()(const std::shared_ptr<const BridgeView>& view) const {
      return Owns(view->owner);
    }
    bool operator()(const std::shared_ptr<const PortView>& view) const {
      return Owns(view->config.owner);
    }
    bool operator()(const std::shared_ptr<const ResourceView>& view) const {
      return Owns(view->resource->owner);
    }
    bool operator()(const std::shared_ptr<const FlowView>& /*view*/) const {
      return request.placement();
    }
  };
  return std::visit(Test{request}, event.subject);
}

std::vector<Event> AsEvents(const Switch::Snapshot& snapshot, const std::string& owner) {
  std::vector<Event> events;
  for (const auto& [name, bridge] : snapshot.config.bridges) {
    events.push_back(
        {Event::Type::kPut, std::make_shared<BridgeView>(ViewBridge(snapshot.config, *bridge))});
  }
  for (const PortView& port : snapshot.ports)
    events.push_back({Event::Type::kPut, std::make_shared<PortView>(port)});
  for (const ResourceView& resource : snapshot.resources)
    events.push_back({Event::Type::kPut, std::make_shared<ResourceView>(resource)});
  for (RuleView& rule : ViewRules(snapshot.config, std::nullopt, {}, owner)) {
    events.push_back({Event::Type::kPut, std::move(rule)});
  }
  return events;
}

std::optional<PortNumber> NoNames(absl::string_view /*name*/) { return std::nullopt; }

absl::StatusOr<ConnectionFilter> DecodeFilter(const v1::ConnectionSelector& selector) {
  ConnectionFilter filter;
  if (selector.zone() > UINT16_MAX) return InvalidError("the last zone is ", UINT16_MAX);
  if (selector.has_zone()) filter.zone = selector.zone();
  ASSIGN_OR_RETURN(filter.match, DecodeMatch(selector.match(), NoNames));
  RETURN_IF_ERROR(ConnectionFilter::Check(filter.match));
  ASSIGN_OR_RETURN(filter.reply, DecodeMatch(selector.reply(), NoNames));
  RETURN_IF_ERROR(WithContext(ConnectionFilter::Check(filter.reply), "reply"));
  return filter;
}

absl::StatusOr<CaptureFilter> DecodeFilter(const v1::CaptureRequest& request) {
  RETURN_IF_ERROR(WithReason(RefuseUnknownFields(request), "UNKNOWN_FIELD"));
  CaptureFilter filter;
  ASSIGN_OR_RETURN(filter.match, DecodeMatch(request.match(), NoNames));
  if (filter.match.metadata || filter.match.mask.in_port != 0) {
    return InvalidError(
        "a capture matches on a frame's own headers: not on in_port, tun_*, nd_*, "
        "ct_*, metadata or registers");
  }
  if (!v1::Direction_IsValid(request.direction())) return InvalidError("unknown direction");
  if (request.direction() != v1::DIRECTION_UNSPECIFIED) filter.directions = request.direction();
  if (request.max_length() != 0) filter.bytes = std::min(filter.bytes, request.max_length());
  return filter;
}

absl::StatusOr<v1::FlushResponse> Flushed(const absl::StatusOr<uint64_t>& removed) {
  RETURN_IF_ERROR(removed.status());
  v1::FlushResponse response;
  response.set_removed(*removed);
  return response;
}

absl::Status FellBehind() {
  return Error(absl::StatusCode::kOutOfRange, "FELL_BEHIND",
               "the daemon no longer has the changes since then; watch again without a token");
}

}  // namespace

Service::Service(Switch& target) : switch_(target), boot_id_(RandomId()) {}

absl::StatusOr<v1::GetStatusResponse> Service::GetStatus() {
  v1::GetStatusResponse status = Encode(switch_.GetStatus());
  status.set_version(kVersion);
  status.set_boot_id(boot_id_);
  status.set_store_id(switch_.StoreId());
  return status;
}

v1::GetCapabilitiesResponse Service::GetCapabilities() {
  v1::GetCapabilitiesResponse capabilities = Capabilities();
  capabilities.mutable_limits()->insert({{"calls_per_connection", kMaxCallsPerConnection},
                                         {"request_bytes", kMaxRequestBytes},
                                         {"streamed_bytes", kMaxStreamedBytes},
                                         {"streams", kMaxStreams}});
  return capabilities;
}

absl::StatusOr<v1::WriteResponse> Service::Write(const v1::WriteRequest& first,
                                                 const std::vector<std::string>& more) {
  ASSIGN_OR_RETURN(const WriteOptions options, DecodeWriteOptions(first));
  const auto stage = [&](Transaction& transaction) { return StageWrite(transaction, first, more); };
  ASSIGN_OR_RETURN(const WriteResult result, switch_.Write(options, stage));
  return Encode(result);
}

bool Service::SuitsBatch(const v1::WriteRequest& request) {
  return !request.has_reconcile() && !request.validate_only() &&
         Switch::Check(DecodeKnownOptions(request)).ok() &&
         std::ranges::all_of(request.updates(), [](const v1::Update& update) {
           return update.upsert().has_rule() || update.insert().has_rule() ||
                  update.delete_().has_rule();
         });
}

std::vector<std::optional<absl::StatusOr<v1::WriteResponse>>> Service::WriteTogether(
    absl::Span<const v1::WriteRequest* const> requests, absl::FunctionRef<void()> stored) {
  struct Decoded {
    absl::Status operator()(Transaction& transaction) const {
      return StageKnownUpdates(transaction, *request);
    }
    const v1::WriteRequest* request;
    WriteOptions options;
  };
  std::vector<Decoded> decoded;
  decoded.reserve(requests.size());
  for (const v1::WriteRequest* request : requests)
    decoded.push_back({request, DecodeKnownOptions(*request)});
  std::vector<Writer::Request> writes;
  writes.reserve(decoded.size());
  for (const Decoded& write : decoded) writes.push_back({write.options, write});

  std::vector<std::optional<absl::StatusOr<v1::WriteResponse>>> replies;
  for (const auto& result : switch_.WriteTogether(writes, stored)) {
    auto& reply = replies.emplace_back();
    if (result) result->ok() ? reply = Encode(**result) : reply = result->status();
  }
  return replies;
}

absl::StatusOr<v1::TeardownResponse> Service::Teardown() {
  ASSIGN_OR_RETURN(const uint64_t removed, switch_.Teardown());
  v1::TeardownResponse response;
  response.set_removed(removed);
  return response;
}

absl::StatusOr<v1::SendPacketResponse> Service::SendPacket(const v1::SendPacketRequest& request) {
  RETURN_IF_ERROR(WithReason(RefuseUnknownFields(request), "UNKNOWN_FIELD"));
  const Config config = switch_.GetConfig();
  Injection how = {BridgeName(request.bridge())};
  ASSIGN_OR_RETURN(const Match fields, DecodeFlowMatch(request.fields()));
  how.metadata = fields.metadata.OrDefault().value;
  if (fields.mask.Any() || how.metadata.conj_id != 0) {
    return InvalidError(
        "fields: it takes registers, metadata and ct_*; the rest comes from the frame");
  }
  if (request.has_in_port()) {
    ASSIGN_OR_RETURN(how.in_port, DecodePort(request.in_port(), PortsOf(config, how.bridge)));
  }
  ASSIGN_OR_RETURN(how.actions, DecodeActions(request.actions(), PortsOf(config, how.bridge)));
  RETURN_IF_ERROR(DecodeContinuation(request, PortsOf(config, how.bridge), how));
  const std::string& frame = request.frame();
  RETURN_IF_ERROR(
      switch_.SendPacket({reinterpret_cast<const uint8_t*>(frame.data()), frame.size()}, how));
  return v1::SendPacketResponse();
}

absl::StatusOr<v1::FlushResponse> Service::Flush(const v1::FlushConnectionsRequest& request) {
  RETURN_IF_ERROR(WithReason(RefuseUnknownFields(request), "UNKNOWN_FIELD"));
  ASSIGN_OR_RETURN(const ConnectionFilter filter, DecodeFilter(request.selector()));
  return Flushed(switch_.FlushConnections(filter));
}

absl::StatusOr<v1::FlushResponse> Service::Flush(const v1::FlushStationsRequest& request) {
  RETURN_IF_ERROR(WithReason(RefuseUnknownFields(request), "UNKNOWN_FIELD"));
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  return Flushed(switch_.FlushFdb(request.bridge()));
}

absl::StatusOr<v1::ExplainResponse> Service::Explain(const v1::ExplainRequest& request) {
  RETURN_IF_ERROR(WithReason(RefuseUnknownFields(request), "UNKNOWN_FIELD"));
  const Config config = switch_.GetConfig();
  ExplainQuery query = {.bridge = BridgeName(request.bridge()), .frame = request.frame()};
  RETURN_IF_ERROR(CheckBridge(config, query.bridge));
  if (query.frame.empty() == request.has_in_port() ||
      (request.has_in_port() && request.has_match())) {
    return InvalidError("give either a match, or a frame and its in_port");
  }
  if (request.has_in_port()) {
    ASSIGN_OR_RETURN(const PortNumber port,
                     DecodePort(request.in_port(), PortsOf(config, query.bridge)));
    query.match.value.in_port = htons(Raw(port));
  } else {
    ASSIGN_OR_RETURN(query.match, DecodeMatch(request.match(), PortsOf(config, query.bridge)));
    if (query.match.mask.in_port == 0) return InvalidError("the packet needs an in_port");
  }
  for (const uint32_t state : request.ct_next()) {
    RETURN_IF_ERROR(WithContext(ValidateCtState(state | kCtTracked), "ct_next"));
    query.ct_next.push_back(state);
  }
  ASSIGN_OR_RETURN(const Explanation explanation, switch_.Explain(std::move(query)));
  return Encode(explanation);
}

absl::Status Service::Stream(const v1::ListBridgesRequest& request,
                             ReplyStream<v1::ListBridgesResponse>& out) {
  std::vector<BridgeView> bridges;
  for (const Config config = switch_.GetConfig(); const auto& [name, bridge] : config.bridges) {
    if (request.owner().empty() || bridge->owner == request.owner())
      bridges.push_back(ViewBridge(config, *bridge));
  }
  return SendList(bridges, out, &v1::ListBridgesResponse::mutable_bridges);
}

absl::Status Service::Stream(const v1::ListPortsRequest& request,
                             ReplyStream<v1::ListPortsResponse>& out) {
  const PortFilter filter = DecodePortSelector(request.selector());
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), filter.bridge));
  const auto wanted = [&](const PortConfig& port) {
    return (request.owner().empty() || port.owner == request.owner()) &&
           (!request.has_selector() || filter.Selects(port.spec));
  };
  std::vector<PortView> ports = switch_.GetPorts(wanted, !request.without_counters());
  if (request.without_counters()) {
    for (PortView& port : ports) port.counts = {};
  }
  return SendList(ports, out, &v1::ListPortsResponse::mutable_ports);
}

absl::Status Service::Stream(const v1::ListRulesRequest& request,
                             ReplyStream<v1::ListRulesResponse>& out) {
  std::vector<RuleView> rules;
  RETURN_IF_ERROR(out.Gather([&]() -> absl::StatusOr<int64_t> {
    const Config config = switch_.GetSnapshot().config;
    const std::string bridge = BridgeName(request.selector().bridge());
    RETURN_IF_ERROR(CheckBridge(config, bridge));
    ASSIGN_OR_RETURN(const RuleFilter filter,
                     DecodeSelector(request.selector(), PortsOf(config, bridge)));
    const auto only = request.has_selector() ? std::optional(bridge) : std::nullopt;
    rules = ViewRules(config, only, filter, request.owner());
    return std::ssize(rules) * kRuleBytes;
  }));
  return SendList(rules, out, &v1::ListRulesResponse::mutable_rules);
}

absl::Status Service::Stream(const v1::ListResourcesRequest& request,
                             ReplyStream<v1::ListResourcesResponse>& out) {
  const std::string bridge = BridgeName(request.selector().bridge());
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), bridge));
  std::optional<ResourceKind> kind;
  if (request.has_selector()) {
    ASSIGN_OR_RETURN(kind, DecodeResourceKind(request.selector().kind()));
  }
  const auto wanted = [&](const ResourceView& view) {
    const ResourceKey& key = view.resource->key;
    return (request.owner().empty() || view.resource->owner == request.owner()) &&
           (!kind || (key.kind == kind && (kind == ResourceKind::kZone || key.bridge == bridge)));
  };
  std::vector<ResourceView> resources;
  RETURN_IF_ERROR(out.Gather([&] {
    resources.clear();
    int64_t bytes = 0;
    for (Switch::Snapshot snapshot = switch_.GetSnapshot();
         ResourceView & view : snapshot.resources) {
      if (!wanted(view)) continue;
      bytes += sizeof(view) + view.buckets.size() * sizeof(Counts);
      resources.push_back(std::move(view));
    }
    return bytes;
  }));
  return SendList(resources, out, &v1::ListResourcesResponse::mutable_resources);
}

absl::Status Service::Stream(const v1::ListConnectionsRequest& request,
                             ReplyStream<v1::ListConnectionsResponse>& out) {
  ASSIGN_OR_RETURN(const ConnectionFilter filter, DecodeFilter(request.selector()));
  std::vector<Connection> connections;
  RETURN_IF_ERROR(out.Gather([&] {
    return std::ssize(connections = switch_.GetConnections(filter)) * int64_t{sizeof(Connection)};
  }));
  return SendList(connections, out, &v1::ListConnectionsResponse::mutable_connections);
}

absl::Status Service::Stream(const v1::ListStationsRequest& request,
                             ReplyStream<v1::ListStationsResponse>& out) {
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  std::vector<FdbEntryView> entries;
  RETURN_IF_ERROR(out.Gather([&] {
    return std::ssize(entries = switch_.GetFdb(request.bridge())) * int64_t{sizeof(FdbEntryView)};
  }));
  return SendList(entries, out, &v1::ListStationsResponse::mutable_stations);
}

absl::Status Service::Stream(const v1::ListMembershipsRequest& request,
                             ReplyStream<v1::ListMembershipsResponse>& out) {
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  return SendList(switch_.GetMemberships(request.bridge()), out,
                  &v1::ListMembershipsResponse::mutable_memberships);
}

absl::Status Service::Stream(const v1::ListTalkersRequest& request,
                             ReplyStream<v1::ListTalkersResponse>& out) {
  constexpr int kMostSeconds = 3600;
  RETURN_IF_ERROR(RefuseUnknownFields(request));
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  if (std::isnan(request.seconds()) || request.seconds() < 0 || request.seconds() > kMostSeconds)
    return InvalidError("seconds must be 0 to ", kMostSeconds);
  const auto wait = [&] {
    const absl::Time end =
        MonotonicNow() + absl::Seconds(request.seconds() != 0 ? request.seconds() : 2);
    while (out.Open() && MonotonicNow() < end)
      absl::SleepFor(std::min(end - MonotonicNow(), kPatience));
  };
  const TalkersQuery query = {request.bridge(), request.sampling() != 0 ? request.sampling() : 100,
                              request.limit() != 0 ? request.limit() : 10};
  ASSIGN_OR_RETURN(const std::vector<Talker> talkers, switch_.GetTalkers(query, wait));
  return SendList(talkers, out, &v1::ListTalkersResponse::mutable_talkers);
}

absl::Status Service::Stream(const v1::ParseRulesRequest& request,
                             ReplyStream<v1::ParseRulesResponse>& out) {
  constexpr int64_t kParsedTextGrowth = 24;
  const std::string bridge = BridgeName(request.bridge());
  PortNames names;
  for (const Config config = switch_.GetConfig(); const auto& [name, port] : *config.ports) {
    if (port.spec.bridge == bridge) names[name] = port.number;
  }
  RETURN_IF_ERROR(out.Gather([&] { return std::ssize(request.text()) * kParsedTextGrowth; }));
  const absl::StatusOr<std::vector<RuleLine>> lines = ParseRuleFile(request.text(), "text", names);
  if (!lines.ok()) return InvalidError(lines.status().message());
  Pager<v1::ParseRulesResponse, v1::Rule> pager(out, &v1::ParseRulesResponse::mutable_rules);
  for (const RuleLine& line : *lines) {
    v1::Rule rule = EncodeRule(line.rule);
    rule.set_bridge(request.bridge());
    if (!pager.Add(std::move(rule))) break;
  }
  pager.Flush();
  return absl::OkStatus();
}

absl::Status Service::Stream(const v1::ListFlowsRequest& request,
                             ReplyStream<v1::ListFlowsResponse>& out) {
  RETURN_IF_ERROR(RefuseUnknownFields(request));
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  FlowQuery query = {
      .bridge = request.bridge(), .limit = request.limit(), .by_rate = request.by_rate()};
  if (request.tier() != v1::TIER_UNSPECIFIED) query.tier = static_cast<TierKind>(request.tier());
  std::vector<FlowView> flows;
  RETURN_IF_ERROR(out.Gather([&]() -> absl::StatusOr<int64_t> {
    ASSIGN_OR_RETURN(flows, switch_.GetFlows(query));
    return std::ssize(flows) * kFlowBytes;
  }));
  return SendList(flows, out, &v1::ListFlowsResponse::mutable_flows);
}

absl::Status Service::Stream(const v1::WatchRequest& request, ReplyStream<v1::WatchResponse>& out) {
  EventLogs& logs = switch_.Events();
  logs.flow_watchers += request.placement();
  const absl::Cleanup done = [&] { logs.flow_watchers -= request.placement(); };
  uint64_t next_flow = logs.flows.End();
  Pager<v1::WatchResponse, v1::Event> pager(out, &v1::WatchResponse::mutable_events);
  const auto add = [&](const std::vector<Event>& events) {
    return std::ranges::all_of(events, [&](const Event& event) {
      return !Wanted(event, request) || pager.Add(Encode(event));
    });
  };

  uint64_t next = 0;
  if (absl::string_view token = request.resume_token(); !token.empty()) {
    if (!absl::ConsumePrefix(&token, boot_id_ + ":") || !absl::SimpleAtoi(token, &next) ||
        !logs.entities.Read(next, 0, absl::ZeroDuration())) {
      return FellBehind();
    }
  } else if (request.skip_snapshot()) {
    next = logs.entities.End();
  } else {
    std::vector<Event> events;
    RETURN_IF_ERROR(out.Gather([&] {
      const Switch::Snapshot snapshot = switch_.GetSnapshot();
      next = snapshot.next_event;
      events = AsEvents(snapshot, request.owner());
      return std::ssize(events) * kRuleBytes;
    }));
    add(events);
    out.LetGo();
  }
  pager.Pending().add_events()->set_type(v1::Event::TYPE_SYNCED);

  const auto read = [&](const EventLog& log, uint64_t& from, absl::Duration wait) {
    const std::optional<std::vector<Event>> events = log.Read(from, 4096, wait);
    if (!events) return FellBehind();
    from += events->size();
    return add(*events) ? absl::OkStatus() : absl::CancelledError();
  };
  for (uint64_t told = next; out.Open();) {
    // Other owners' changes age a token too, so it is renewed even with nothing to tell.
    if (!pager.Pending().events().empty() || next - told > EventLog::kCapacity / 8) {
      pager.Pending().set_resume_token(absl::StrCat(boot_id_, ":", told = next));
      if (!pager.Flush()) break;
    }
    if (request.placement()) RETURN_IF_ERROR(read(logs.flows, next_flow, absl::ZeroDuration()));
    const bool idle = pager.Pending().events().empty();
    RETURN_IF_ERROR(read(logs.entities, next, idle ? kPatience : absl::ZeroDuration()));
  }
  return absl::OkStatus();
}

absl::Status Service::Stream(const v1::ReceivePacketsRequest& request,
                             ReplyStream<v1::PacketIn>& out) {
  if (request.controller_id() > UINT16_MAX)
    return InvalidError("controller_id is above ", UINT16_MAX);
  RETURN_IF_ERROR(CheckBridge(switch_.GetConfig(), request.bridge()));
  PacketHub::Subscription subscription(switch_.Packets(), request.controller_id(),
                                       request.bridge());
  out.Begin();
  while (out.Open()) {
    const std::optional<PacketIn> packet = subscription.Next(kPatience);
    if (packet && !out.Send(Encode(*packet))) break;
  }
  return absl::OkStatus();
}

absl::Status Service::Stream(const v1::CaptureRequest& request,
                             ReplyStream<v1::CaptureResponse>& out) {
  ASSIGN_OR_RETURN(CaptureFilter filter, DecodeFilter(request));
  return switch_.Capture(request.port(), std::move(filter), [&](CaptureRing& ring) {
    v1::CaptureResponse reply;
    reply.set_time_ns(absl::GetCurrentTimeNanos());
    while (out.Send(reply)) {
      const bool ended = ring.Ended();
      reply.Clear();
      reply.set_time_ns(absl::GetCurrentTimeNanos());
      for (CapturedFrame& frame : ring.Read(ended ? absl::ZeroDuration() : kPatience / 2)) {
        *reply.add_frames() = Encode(std::move(frame));
      }
      reply.set_lost(ring.Lost());
      if (ended && reply.frames().empty()) {
        return Error(absl::StatusCode::kFailedPrecondition, "PORT_GONE", "port ", request.port(),
                     " has been deleted, or has lost its device");
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace flowtier
