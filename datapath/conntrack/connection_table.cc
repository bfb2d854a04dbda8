#include "datapath/conntrack/connection_table.h"

#include <algorithm>
#include <bit>
#include <random>
#include <tuple>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "bpf/shared/tracker.h"
#include "datapath/base/clock.h"

namespace flowtier {
namespace {

static_assert(sizeof(ft_connection) == 192 && sizeof(ft_connection_row) == sizeof(ft_row) &&
              offsetof(ft_connection, tails) == 128);

// A Dependency's key has the entry and its generation. Its version has the direction, and a hash of
// what the flow has found.
DependencyKey MakeKey(uint32_t entry, uint64_t status) {
  return (status & FT_GENERATION) << 32 | entry;
}
uint64_t GenerationIn(DependencyKey key) { return key >> 32; }

uint32_t VersionOf(bool reply, uint64_t status, const ft_marks& marks) {
  const uint64_t hash = ft_mix(ft_mix(ft_mix(marks.mark, 0), marks.label[0]), marks.label[1]);
  return ft_finish(hash, status & (FT_STATE | FT_REPLIED)) << 1 | (reply ? 1 : 0);
}

ft_connection& EntryOf(const Dependency& dependency) {
  return *static_cast<ft_connection*>(dependency.record);
}

Counts Total(const ft_direction_counts& counts) {
  while (true) {
    const uint64_t packets = FT_LOAD(counts.packets);
    const uint64_t recent = FT_LOAD(counts.recent);
    if (FT_LOAD(counts.packets) != packets) continue;
    return {packets + ((recent >> FT_BYTES_BITS) - packets) % (uint64_t{2} * FT_PACKETS_STEP),
            recent % (uint64_t{1} << FT_BYTES_BITS)};
  }
}

// Null if the connection is gone.
ft_direction_counts* CountsOf(const Dependency& dependency) {
  ft_connection& connection = EntryOf(dependency);
  if (!ft_is_still(FT_LOAD(connection.status), GenerationIn(dependency.key))) return nullptr;
  return &connection.counts[dependency.version & 1];
}

// False if the connection is gone.
bool ChangeStatus(ft_connection& connection, DependencyKey key, auto change) {
  while (true) {
    const uint64_t status = FT_LOAD(connection.status);
    if (!ft_is_still(status, GenerationIn(key))) return false;
    if (FT_REPLACE(connection.status, status, change(status))) return true;
  }
}

absl::Time OpenedAt(const ft_connection& connection) {
  return absl::FromUnixMillis(int64_t{FT_LOAD(connection.opened)} << FT_TICK_SHIFT);
}

absl::Time DeadlineOf(const ft_context& context, const ft_connection& connection, uint64_t status) {
  return absl::FromUnixMillis(status >> FT_USED_SHIFT) +
         absl::Seconds(ft_timeout(&context, &connection, status));
}

// Unset if it has gone while it was being read.
std::optional<Connection> Read(const ft_context& context, const ft_connection& entry,
                               uint64_t status) {
  const absl::Time now = absl::FromUnixMillis(context.now);
  ft_marks marks;
  ft_read_marks(&entry, status, &marks);
  Connection connection = {.marks = Marks::Of(marks),
                           .phase = static_cast<Phase>(ft_phase_of(status)),
                           .state = ft_state_of(status),
                           .offloaded = (status & FT_OFFLOADED) != 0,
                           .age = std::max(now - OpenedAt(entry), absl::ZeroDuration()),
                           .left = DeadlineOf(context, entry, status) - now};
  for (const bool reply : {false, true}) {
    ft_tuple tuple;
    ft_read_tuple(&entry, reply, ft_first_word_of(&entry).ipv6 != 0, &tuple);
    connection.tuples[reply] = Tuple::Of(tuple);
    connection.counts[reply] = Total(entry.counts[reply]);
  }
  if (!ft_is_still(FT_LOAD(entry.status), status)) return std::nullopt;
  return connection;
}

}  // namespace

// A bucket of the index has 16 slots for, on average, under 3 links. So even in a full table, fewer
// than one insert in ten million finds its bucket full.
ft_table_shape ConnectionTable::ShapeFor(uint32_t capacity) {
  ft_table_shape shape = {.version = FT_TABLE_VERSION,
                          .capacity = capacity,
                          .entries = capacity + capacity / 4 + 64,
                          .index_rows = capacity / 4 * 3 / FT_ROW_BUCKETS + 16};
  shape.link_mask = std::bit_ceil(2 * shape.entries + 2) - 1;
  std::random_device random;
  for (auto& seed : shape.seeds) seed = uint64_t{random()} << 32 | random();
  return shape;
}

void ConnectionTable::Attach(ft_row* rows, absl::Time now) {
  const bool inherited = rows->header.shape.version != 0;
  if (!inherited) rows->header.shape = shape_;
  rows_ = rows;
  oldest_ = now;
  if (inherited) Recover(now);
  WriteZones();
}

// Nobody has counted the packets of offloaded connections meanwhile. And a daemon that was killed
// in the middle of an insert or a removal has left the counts one out, which a moment without
// changes shows.
void ConnectionTable::Recover(absl::Time now) {
  const ft_context context = ContextAt(now);
  ft_table_header& header = *ft_header(&context);
  const uint64_t size = FT_LOAD(header.size);
  std::vector<uint64_t> counted(1 << 16);
  for (size_t zone = 0; zone < counted.size(); ++zone) {
    counted[zone] = FT_LOAD(ft_zone_at(&context, zone)->load);
  }
  std::vector<uint64_t> loads(counted.size());
  uint32_t found = 0;
  ForEachEntry([&](uint32_t entry, ft_connection& connection, uint64_t status) {
    if (!ft_is_connection(status)) return;
    ++found;
    loads[ft_zone_of(&connection)] += ft_load_of(status);
    oldest_ = std::min(oldest_, OpenedAt(connection));
    if ((status & FT_OFFLOADED) == 0) return;
    offloaded_.insert(MakeKey(entry, status));
    Renew({MakeKey(entry, status), &connection}, now);
  });
  if (!FT_REPLACE(header.size, size, (size & ~uint64_t{UINT32_MAX}) | found)) return;
  for (size_t zone = 0; zone < loads.size(); ++zone) {
    if (counted[zone] != loads[zone])
      FT_REPLACE(ft_zone_at(&context, zone)->load, counted[zone], loads[zone]);
  }
}

void ConnectionTable::Prepare(ft_context& context, absl::Time now) const {
  context.rows = rows_;
  context.shape = &shape_;
  context.now = absl::ToUnixMillis(now);
}

ft_context ConnectionTable::ContextAt(absl::Time now) const {
  ft_context context{};
  Prepare(context, now);
  return context;
}

void ConnectionTable::SetZones(std::vector<ZoneSpec> zones) {
  zones_ = std::move(zones);
  if (Attached()) WriteZones();
  next_sweep_ = absl::InfinitePast();
}

// Each setting goes straight from its old value to its new one, since packets are reading them.
void ConnectionTable::WriteZones() {
  const ft_context context = ContextAt({});
  std::vector<const ZoneSpec*> specs(1 << 16);
  for (const ZoneSpec& spec : zones_) specs[spec.id] = &spec;
  const ZoneSpec defaults;
  for (size_t id = 0; id < specs.size(); ++id) {
    const ZoneSpec& spec = specs[id] != nullptr ? *specs[id] : defaults;
    ft_zone& zone = *ft_zone_at(&context, id);
    FT_STORE(zone.limit, spec.limit);
    for (size_t phase = 0; phase < FT_PHASES; ++phase)
      FT_STORE(zone.timeouts[phase], spec.timeouts[phase]);
  }
}

void ConnectionTable::ForEachEntry(Visit visit) const {
  constexpr uint32_t kAhead = 16;
  ft_row* const rows = rows_;
  for (uint32_t entry = 1; rows != nullptr && entry <= shape_.entries; ++entry) {
    __builtin_prefetch(rows + ft_entry_row(&shape_, std::min(entry + kAhead, shape_.entries)));
    ft_connection& connection = rows[ft_entry_row(&shape_, entry)].connection;
    const uint64_t status = FT_LOAD(connection.status);
    if (ft_state_of(status) != FT_FREE) visit(entry, connection, status);
  }
}

bool ConnectionTable::Remove(const ft_context& context, uint32_t entry, uint64_t status) {
  if (ft_remove(&context, entry, status) == 0) return false;
  if ((status & FT_OFFLOADED) != 0) changes_.Announce(MakeKey(entry, status));
  return true;
}

// A packet can give any connection the shortest timeout there is, but no shorter one.
size_t ConnectionTable::Expire(absl::Time now, absl::FunctionRef<void()> between) {
  if (!Attached()) return 0;
  const ft_context context = ContextAt(now);
  FT_STORE(ft_header(&context)->swept_at, context.now);
  if (now < next_sweep_) return 0;

  uint32_t shortest = FT_SHORTEST_DEFAULT_TIMEOUT;
  for (const ZoneSpec& zone : zones_) {
    for (const uint32_t seconds : zone.timeouts)
      shortest = seconds != 0 ? std::min(shortest, seconds) : shortest;
  }
  next_sweep_ = now + absl::Seconds(shortest);
  oldest_ = now;
  if (Size() == 0) return 0;

  const absl::Time start = MonotonicNow();
  size_t removed = 0;
  ForEachEntry([&](uint32_t entry, ft_connection& connection, uint64_t status) {
    const absl::Cleanup afterwards = between;
    if (!ft_is_connection(status))
      return ft_free_if_abandoned(&context, &connection, entry, status);
    const absl::Time deadline = DeadlineOf(context, connection, status);
    if (deadline <= now && Remove(context, entry, status)) {
      ++removed;
      return;
    }
    next_sweep_ = std::min(next_sweep_, deadline);
    oldest_ = std::min(oldest_, OpenedAt(connection));
  });
  // However large the table is, sweeping takes no more than a twentieth of the time.
  next_sweep_ = std::max(next_sweep_, now + 20 * (MonotonicNow() - start));
  return removed;
}

size_t ConnectionTable::Flush(const ConnectionFilter& filter, absl::Time now) {
  const ft_context context = ContextAt(now);
  size_t removed = 0;
  ForEachEntry([&](uint32_t entry, const ft_connection& stored, uint64_t first) {
    for (uint64_t status = first; ft_is_still(status, first); status = FT_LOAD(stored.status)) {
      const std::optional<Connection> connection = Read(context, stored, status);
      if (!connection || !filter.Selects(*connection)) return;
      removed += Remove(context, entry, status);
    }
  });
  return removed;
}

std::vector<Connection> ConnectionTable::List(const ConnectionFilter& filter,
                                              absl::Time now) const {
  const ft_context context = ContextAt(now);
  std::vector<Connection> connections;
  ForEachEntry([&](uint32_t /*entry*/, const ft_connection& stored, uint64_t status) {
    const std::optional<Connection> connection = Read(context, stored, status);
    if (connection && connection->left > absl::ZeroDuration() && filter.Selects(*connection)) {
      connections.push_back(*connection);
    }
  });
  std::ranges::sort(connections, {}, [](const Connection& it) {
    const Tuple& tuple = it.tuples[0];
    return std::tuple(-it.age, tuple.zone, tuple.source.Value(), tuple.source_port,
                      tuple.destination.Value(), tuple.destination_port);
  });
  return connections;
}

// An insert that is about to be refused counts for a moment.
size_t ConnectionTable::Size() const {
  ft_row* const rows = rows_;
  return rows != nullptr ? std::min<uint32_t>(FT_LOAD(rows->header.size), shape_.capacity) : 0;
}

size_t ConnectionTable::OpenIn(uint16_t zone) const {
  ft_row* const rows = rows_;
  if (rows == nullptr) return 0;
  const ft_zone& counts = rows[FT_FIRST_ZONE_ROW + zone / FT_ROW_ZONES].zones[zone % FT_ROW_ZONES];
  return std::max(ft_open_in(FT_LOAD(counts.load)), 0);
}

std::optional<absl::Time> ConnectionTable::Oldest() const {
  return Size() != 0 ? std::optional(oldest_) : std::nullopt;
}

DependencyKey ConnectionTable::KeyOf(const ft_tracked& tracked) {
  return MakeKey(tracked.link >> 1, tracked.status);
}

Dependency ConnectionTable::DependOn(const ft_tracked& tracked) const {
  return {.key = KeyOf(tracked),
          .record = &rows_.load()[ft_entry_row(&shape_, tracked.link >> 1)].connection,
          .version = VersionOf((tracked.link & 1) != 0, tracked.status, tracked.marks),
          .kind = Dependency::Kind::kConnection};
}

bool ConnectionTable::IsCurrent(const Dependency& dependency) {
  const ft_connection& connection = EntryOf(dependency);
  const uint64_t status = FT_LOAD(connection.status);
  ft_marks marks;
  ft_read_marks(&connection, status, &marks);
  return ft_is_still(status, GenerationIn(dependency.key)) &&
         VersionOf((dependency.version & 1) != 0, status, marks) == dependency.version;
}

// Packets that come well after a RST show that it was wrong. Those just after may be from before
// it.
void ConnectionTable::Renew(const Dependency& dependency, absl::Time now) {
  constexpr int kCountersLag = 3000 >> FT_TICK_SHIFT;
  const uint64_t ms = absl::ToUnixMillis(now);
  ft_stray& stray = EntryOf(dependency).stray;
  if (static_cast<int16_t>((ms >> FT_TICK_SHIFT) - FT_LOAD(stray.tick)) > kCountersLag) {
    FT_REPLACE(stray.flags, FT_RST, 0);
  }
  ChangeStatus(EntryOf(dependency), dependency.key, [&](uint64_t status) {
    return ft_idle(status, ms) > 0 ? ft_used_at(status, ms) : status;
  });
}

void ConnectionTable::Credit(const Dependency& dependency, Counts counts) {
  if (ft_direction_counts* own = CountsOf(dependency)) {
    ft_add_counts(own, counts.packets, counts.bytes);
  }
}

uint64_t ConnectionTable::Packets(const Dependency& dependency) {
  const ft_direction_counts* counts = CountsOf(dependency);
  return counts != nullptr ? Total(*counts).packets : 0;
}

// The flag comes first, so that a change is either seen here or left to the daemon.
bool ConnectionTable::Offload(const Dependency& dependency) {
  const auto flag = [](uint64_t status) {
    const bool streams = ft_state_of(status) >= FT_UDP && (status & FT_REPLIED) != 0;
    return status | FT_OFFLOADED | (streams ? FT_ASSURED : 0);
  };
  if (!ChangeStatus(EntryOf(dependency), dependency.key, flag)) return false;
  offloaded_.insert(dependency.key);
  return IsCurrent(dependency);
}

void ConnectionTable::TakeBack(const absl::flat_hash_set<DependencyKey>& in_use, absl::Time now) {
  const ft_context context = ContextAt(now);
  absl::erase_if(offloaded_, [&](DependencyKey key) {
    if (in_use.contains(key)) return false;
    ft_connection& connection = *ft_entry(&context, static_cast<uint32_t>(key));
    if (!ft_is_still(FT_LOAD(connection.status), GenerationIn(key))) return true;
    ft_forget_windows(&connection);
    ChangeStatus(connection, key, [](uint64_t status) {
      return (status & ~uint64_t{FT_OFFLOADED}) |
             (ft_state_of(status) < FT_UDP ? FT_RELEARNING : 0);
    });
    return true;
  });
}

}  // namespace flowtier
