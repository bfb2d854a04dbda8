#include "datapath/conntrack/connection_table.h"

#include <linux/if_ether.h>

#include <algorithm>

#include "datapath/conntrack/nat.h"

namespace flowtier {
namespace {

constexpr TrackResult kStray = {.state = kCtTracked | kCtInvalid,
                                .uncacheable = "it belongs to no connection, and cannot begin one"};

Marks MarksOf(const Connection& connection) { return {connection.mark, connection.label.Value()}; }

void SetMarks(const TrackRequest& request, Connection& connection) {
  const auto& [marks, mask] = std::tie(request.marks, request.marks_mask);
  connection.mark = (connection.mark & ~mask.mark) | marks.mark;
  connection.label = (connection.label.Value() & ~mask.label) | marks.label;
}

void Translate(const TrackRequest& request, const Connection& connection, bool reply,
               TrackResult& result) {
  const Tuple& before = connection.tuples[reply];
  const Tuple after = connection.tuples[!reply].Reversed();
  if (request.nat == nullptr || before == after) return;
  if (before.source != after.source || before.source_port != after.source_port)
    result.state |= kCtSourceNat;
  if (before.destination != after.destination ||
      before.destination_port != after.destination_port) {
    result.state |= kCtDestinationNat;
  }
  if (request.tuple != after) result.becomes = after;
}

bool IsSyn(const TrackRequest& request) {
  return (request.tcp_flags & (kTcpSyn | kTcpAck)) == kTcpSyn;
}

// Waiting for a third packet keeps floods, and single questions and answers, out of the caches.
const char* WhyUncacheable(const TrackRequest& request, const Connection& connection) {
  const Progress progress = connection.progress;
  if (request.related) return "it is an ICMP error, whose connection only the daemon can find";
  if (request.tuple.IsIcmp())
    return "its connection goes by the ICMP identifier, which no flow matches on";
  if (request.tuple.protocol != IPPROTO_TCP)
    return progress.repeated ? nullptr : "its connection has only begun";
  if ((request.tcp_flags & (kTcpSyn | kTcpFin | kTcpRst)) != 0)
    return "connections are opened and closed in the daemon";
  if (progress.Closed()) return "its connection is closed";
  return progress.assured ? nullptr : "its connection's handshake is not complete";
}

FlowKey KeyOf(const Tuple& tuple) {
  using enum Field;
  FlowKey key;
  key.eth_type = htons(tuple.ipv6 ? ETH_P_IPV6 : ETH_P_IP);
  key.ip_proto = tuple.protocol;
  Describe(tuple.ipv6 ? kIpv6Src : kIpv4Src).Set(key, tuple.source.Value());
  Describe(tuple.ipv6 ? kIpv6Dst : kIpv4Dst).Set(key, tuple.destination.Value());
  key.tp_src = htons(tuple.source_port);
  key.tp_dst = htons(tuple.destination_port);
  return key;
}

}  // namespace

absl::Status ConnectionFilter::Check(const Match& match) {
  using enum Field;
  constexpr std::array kKnown = {kEthType, kIpProto, kIpv4Src, kIpv4Dst, kIpv6Src,
                                 kIpv6Dst, kTcpSrc,  kTcpDst,  kUdpSrc,  kUdpDst,
                                 kSctpSrc, kSctpDst, kCtZone,  kCtMark,  kCtLabel};
  for (const FieldBits& term : match.Terms()) {
    if (std::ranges::count(kKnown, term.field) > 0) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("a connection has no ", Describe(term.field).name,
                     "; it has addresses, a protocol, ports, ct_zone, ct_mark and ct_label"));
  }
  return absl::OkStatus();
}

bool ConnectionFilter::Selects(const Connection& connection) const {
  const Tuple& tuple = connection.tuples[0];
  if (zone.value_or(tuple.zone) != tuple.zone || !match.Matches(KeyOf(tuple))) return false;
  if (!match.side) return true;
  SideKey side;
  side.ct_zone = htons(tuple.zone);
  side.ct_mark = htonl(connection.mark);
  Describe(Field::kCtLabel).Set(side, connection.label.Value());
  return match.side->Matches(side);
}

ConnectionTable::ConnectionTable(MappedFile file, size_t capacity, Changes& changes, absl::Time now)
    : capacity_(capacity), changes_(changes), file_(std::move(file)) {
  for (void* record : file_.TakeInherited()) {
    auto& connection = *static_cast<Connection*>(record);
    connection.used_ms = absl::ToUnixMillis(now);
    Index(connection);
  }
}

TrackResult ConnectionTable::Track(const TrackRequest& request) {
  const MutexLock lock(mutex_);
  const Entry entry = Find(request);
  if (entry.connection == nullptr) return Begin(request, nullptr);
  // An identifier that equals the type gives a request the tuple of a reply.
  if (request.tuple.IsIcmp() && !request.related && entry.reply == request.may_begin) return kStray;
  const bool reopens = IsSyn(request) && entry.connection->progress.Closed();
  if (request.related || !(reopens || (request.force && entry.reply)))
    return Continue(request, entry);
  if (!request.now || !request.commit) return Begin(request, entry.connection);
  Remove(*entry.connection);
  return Begin(request, nullptr);
}

// A packet that NAT has changed looks like an answer to the other direction.
ConnectionTable::Entry ConnectionTable::Find(const TrackRequest& request) const {
  if (request.translated) {
    const auto found = index_.find(request.tuple.Reversed());
    if (found != index_.end()) return {found->connection, !found->reply};
  }
  const auto found = index_.find(request.tuple);
  return found != index_.end() ? *found : Entry();
}

// `replaced` is one that still stands, since nothing is being committed in its place.
TrackResult ConnectionTable::Begin(const TrackRequest& request, const Connection* replaced) {
  if (request.related || !request.may_begin) return kStray;
  TrackResult result = {.state = kCtTracked | kCtNew,
                        .uncacheable = "it has no established connection"};
  if (!request.commit) return result;

  uint64_t& last_serial = file_.GetHeader().words[0];
  const auto taken = [&](const Tuple& tuple) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = index_.find(tuple);
    return found != index_.end() && found->connection != replaced;
  };
  const std::optional<Tuple> reply =
      Bind(request.tuple, request.nat != nullptr ? *request.nat : action::Nat(), taken);
  if (!reply) result.refused = DropReason::kNatExhausted;
  if (reply && replaced == nullptr) result.refused = MakeRoom(request);
  if (result.refused) return result;

  Connection fresh = {.tuples = {request.tuple, *reply}};
  SetMarks(request, fresh);
  result.marks = MarksOf(fresh);
  Translate(request, fresh, false, result);
  if (!request.now) return result;

  auto* stored = static_cast<Connection*>(file_.Allocate());
  if (stored == nullptr) {
    result.refused = DropReason::kConnTableFull;
    return result;
  }
  fresh.used_ms = absl::ToUnixMillis(*request.now);
  *stored = fresh;
  const uint64_t serial = ++last_serial;
  OrderStores();
  stored->serial = serial;
  Index(*stored);
  return result;
}

TrackResult ConnectionTable::Continue(const TrackRequest& request, Entry entry) {
  Connection& stored = *entry.connection;
  Connection next = stored;
  if (!request.related)
    next.progress = stored.progress.After(request.tuple.protocol, request.tcp_flags, entry.reply);
  SetMarks(request, next);

  TrackResult result = {.marks = MarksOf(next), .uncacheable = WhyUncacheable(request, stored)};
  result.state |= request.related ? kCtRelated : next.progress.replied ? kCtEstablished : kCtNew;
  if (entry.reply) result.state |= kCtReply;
  Translate(request, stored, entry.reply, result);

  const bool news = next.mark != stored.mark || next.label != stored.label ||
                    next.progress.replied != stored.progress.replied ||
                    next.progress.Closed() != stored.progress.Closed();
  if (result.uncacheable == nullptr && news) result.uncacheable = "it changes its connection";
  if (request.now) {
    if (!request.related) next.used_ms = absl::ToUnixMillis(*request.now);
    stored = next;
    next_deadline_ = std::min(next_deadline_, DeadlineOf(stored));
    if (news && stored.has_flows) changes_.Announce(stored.serial);
  }
  if (result.uncacheable == nullptr) {
    stored.has_flows = true;
    result.dependency = changes_.DependOn(Dependency::Kind::kConnection, stored.serial, &stored);
  }
  return result;
}

// A full table gives up a connection that has gone unanswered for a second, so that a flood does
// not shut everyone else out for the whole of its timeout.
std::optional<DropReason> ConnectionTable::MakeRoom(const TrackRequest& request) {
  constexpr int kMostLooks = 32;
  const auto zone = zones_.find(request.tuple.zone);
  if (zone != zones_.end() && zone->second.limit != 0 &&
      zone_sizes_[zone->first] >= zone->second.limit) {
    return DropReason::kZoneLimit;
  }
  for (int looks = 0; size_ >= capacity_ && request.now && looks < kMostLooks; ++looks) {
    auto& other = *static_cast<Connection*>(file_.At(hand_++ % file_.Records()));
    const bool stale = absl::ToUnixMillis(*request.now) - other.used_ms > 1000;
    if (other.serial != 0 && stale &&
        (!other.progress.assured || other.progress.fins == Progress::kBothWays))
      Remove(other);
  }
  return size_ < capacity_ ? std::nullopt : std::optional(DropReason::kConnTableFull);
}

void ConnectionTable::Index(Connection& connection) {
  for (const bool reply : {false, true}) {
    index_.insert(
        Entry{&connection, reply, static_cast<uint32_t>(ByTuple()(connection.tuples[reply]))});
  }
  ++size_;
  ++zone_sizes_[connection.tuples[0].zone];
  next_deadline_ = std::min(next_deadline_, DeadlineOf(connection));
}

void ConnectionTable::Remove(Connection& connection) {
  for (const Tuple& tuple : connection.tuples) index_.erase(tuple);
  --size_;
  --zone_sizes_[connection.tuples[0].zone];
  if (connection.has_flows) changes_.Announce(connection.serial);
  file_.Free(&connection);
}

int64_t ConnectionTable::DeadlineOf(const Connection& connection) const {
  const auto phase = static_cast<size_t>(connection.GetPhase());
  const auto zone = zones_.find(connection.tuples[0].zone);
  const uint32_t own = zone != zones_.end() ? zone->second.timeouts[phase] : 0;
  return connection.used_ms + int64_t{1000} * (own != 0 ? own : kPhases[phase].seconds);
}

void ConnectionTable::Renew(const Dependency& dependency, absl::Time now) {
  const MutexLock lock(mutex_);
  auto& connection = *static_cast<Connection*>(dependency.record);
  if (connection.serial == dependency.key)
    connection.used_ms = std::max(connection.used_ms, absl::ToUnixMillis(now));
}

void ConnectionTable::SetZones(const std::vector<ZoneSpec>& zones) {
  const MutexLock lock(mutex_);
  zones_.clear();
  for (const ZoneSpec& zone : zones) zones_[zone.id] = zone;
  next_deadline_ = 0;
}

void ConnectionTable::Walk(absl::FunctionRef<void(Connection&)> visit) {
  constexpr size_t kAtOnce = 512;
  for (size_t index = 0;;) {
    const MutexLock lock(mutex_);
    const size_t end = std::min(index + kAtOnce, file_.Records());
    if (index == end) return;
    for (; index < end; ++index) {
      auto& connection = *static_cast<Connection*>(file_.At(index));
      if (connection.serial != 0) visit(connection);
    }
  }
}

size_t ConnectionTable::Expire(absl::Time now) {
  const int64_t now_ms = absl::ToUnixMillis(now);
  if (const MutexLock lock(mutex_); now_ms >= next_deadline_) {
    next_deadline_ = INT64_MAX;
  } else {
    return 0;
  }
  size_t removed = 0;
  Walk([&](Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int64_t deadline = DeadlineOf(connection);
    if (deadline > now_ms) {
      next_deadline_ = std::min(next_deadline_, deadline);
    } else {
      Remove(connection);
      ++removed;
    }
  });
  return removed;
}

size_t ConnectionTable::Flush(const ConnectionFilter& filter) {
  size_t removed = 0;
  Walk([&](Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!filter.Selects(connection)) return;
    Remove(connection);
    ++removed;
  });
  return removed;
}

std::vector<ConnectionView> ConnectionTable::List(const ConnectionFilter& filter, absl::Time now) {
  std::vector<ConnectionView> views;
  Walk([&](const Connection& connection) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const absl::Duration left = absl::FromUnixMillis(DeadlineOf(connection)) - now;
    if (filter.Selects(connection))
      views.push_back({connection, std::max(left, absl::ZeroDuration())});
  });
  std::ranges::sort(views, {}, [](const ConnectionView& view) { return view.connection.serial; });
  return views;
}

size_t ConnectionTable::Size() {
  const MutexLock lock(mutex_);
  return size_;
}

size_t ConnectionTable::SizeOf(uint16_t zone) {
  const MutexLock lock(mutex_);
  return zone_sizes_[zone];
}

}  // namespace flowtier
