#include "controller/store/store.h"

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <future>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "controller/config/entity_codec.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/prefetch.h"
#include "datapath/base/status_macros.h"
#include "datapath/base/two_stages.h"
#include "proto/codec.h"
#include "proto/scratch.h"

namespace flowtier {
namespace {

using Row = Database::Row;

// Released steps never change; a new format is a further step. SQLite would not notice a flipped
// bit within a row, so each entity has a checksum.
constexpr std::array kMigrations = {R"(
  CREATE TABLE switch (id TEXT, revision INT, last_port_id INT, last_rule_id INT, rules INT);
  INSERT INTO switch VALUES (lower(hex(randomblob(16))), 0, 0, 0, 0);
  CREATE TABLE bridges (name BLOB PRIMARY KEY, owner BLOB, message BLOB, checksum INT);
  CREATE TABLE ports (name BLOB PRIMARY KEY, owner BLOB, message BLOB, checksum INT, number INT, id INT);
  CREATE TABLE rules (id INTEGER PRIMARY KEY, owner BLOB, message BLOB, checksum INT, created_ms INT,
                      learned INT);
  CREATE TABLE resources (key BLOB PRIMARY KEY, owner BLOB, message BLOB, checksum INT);
  CREATE TABLE owners (name BLOB PRIMARY KEY, revision INT);
  CREATE TABLE requests (serial INTEGER PRIMARY KEY, owner BLOB, id BLOB, revision INT,
                         added INT, changed INT, removed INT, unchanged INT, ports BLOB);
)",
                                    R"(
  CREATE TABLE drafted_rules (draft INT, removed INT, first_id INT, last_id INT);
  CREATE TABLE committed_drafts (draft INTEGER PRIMARY KEY);
)"};

// Of rules in one transaction. Whoever comes next may have to wait for so many to reach the disk.
constexpr size_t kMostAtOnce = 16 * kStoreBatch;

constexpr char kDeleteRules[] = "DELETE FROM rules WHERE id BETWEEN ? AND ?";

bool Never() { return false; }

int64_t Checksum(absl::string_view owner, absl::string_view message, uint64_t rest = 0) {
  return StableHash(owner) * 31 + StableHash(message) + rest;
}

uint64_t PortRest(uint64_t number, uint64_t id) { return number << 16 | id; }

absl::Status Parse(const Database& database, absl::string_view bytes, bool is_intact,
                   google::protobuf::Message& message) {
  if (is_intact && message.ParseFromArray(bytes.data(), bytes.size())) {
    return absl::OkStatus();
  }
  return database.Damaged(
      absl::StrCat("a ", message.GetDescriptor()->name(), " fails its checksum"));
}

// From a row that begins with owner, message and checksum.
absl::Status Parse(const Database& database, const Row& row, int64_t rest,
                   google::protobuf::Message& message) {
  const bool is_intact = row.Number(2) == Checksum(row.Bytes(0), row.Bytes(1), rest);
  return Parse(database, row.Bytes(1), is_intact, message);
}

std::optional<PortNumber> NoNames(absl::string_view /*name*/) { return std::nullopt; }

std::vector<std::string> Serialize(const std::string& bridge, absl::Span<const RulePtr> rules) {
  std::vector<std::string> messages;
  for (Scratch<v1::Rule> scratch; const RulePtr& rule : rules) {
    v1::Rule& message = scratch.Next();
    EncodeRule(rule->spec, message);
    message.set_bridge(bridge);
    messages.push_back(message.SerializeAsString());
  }
  return messages;
}

struct LoadedRule {
  uint64_t order;
  RulePtr rule;
  Cow<BridgeConfig>* bridge;
};

uint64_t OrderOf(const FlowKey& key) {
  return uint64_t{ntohl(key.ipv4_dst)} << 32 | ntohl(key.ipv4_src);
}

struct RuleRow {
  std::string owner;
  std::string message;
  int64_t checksum;
  int64_t id;
  int64_t created_ms;
  int64_t learned;
};

// Any thread may call it. `offset` is from the wall clock to the controller's.
absl::StatusOr<std::vector<LoadedRule>> DecodeRules(const Database& database, Config& config,
                                                    absl::Time now, absl::Duration offset,
                                                    const std::vector<RuleRow>& rows) {
  std::vector<LoadedRule> rules;
  for (Scratch<v1::Rule> scratch; const RuleRow& row : rows) {
    v1::Rule& message = scratch.Next();
    const uint64_t rest = uint64_t{0} + row.id + row.created_ms + row.learned;
    RETURN_IF_ERROR(Parse(database, row.message,
                          row.checksum == Checksum(row.owner, row.message, rest), message));
    absl::StatusOr<RuleSpec> spec = DecodeRule(message, NoNames);
    if (!spec.ok()) return database.Damaged(spec.status().message());
    const auto bridge = config.bridges.find(message.bridge());
    if (bridge == config.bridges.end()) return database.Damaged("a rule has no bridge");
    const absl::Time created = std::min(now, absl::FromUnixMillis(row.created_ms) + offset);
    RulePtr rule = MakeRule(*std::move(spec), row.owner, created, row.learned != 0);
    rule->id = row.id;
    rules.push_back({OrderOf(rule->spec.match.value), std::move(rule), &bridge->second});
  }
  return rules;
}

// In the order of their addresses, one rule's way through the prefix tries is still in the cache
// for the next.
void AddToBridges(std::vector<LoadedRule>& rules) {
  std::ranges::sort(rules, {}, &LoadedRule::order);
  for (size_t i = 0; i < rules.size(); ++i) {
    if (i + kPrefetchDistance < rules.size()) Prefetch(rules[i + kPrefetchDistance].rule.get());
    rules[i].bridge->Mutable().AddRule(rules[i].rule);
  }
}

}  // namespace

absl::StatusOr<StateStore> StateStore::Open(const std::filesystem::path& directory) {
  ASSIGN_OR_RETURN(Database database, Database::Open(directory / "state.db", kMigrations));
  StateStore self(std::move(database));
  RETURN_IF_ERROR(
      self.database_.Run("SELECT id, last_rule_id FROM switch", {}, [&](const Row& row) {
        self.id_ = row.Text(0);
        self.last_rule_id_ = row.Number(1);
        return absl::OkStatus();
      }));
  if (self.id_.empty()) return self.database_.Damaged("it has no id");
  return self;
}

absl::StatusOr<StateStore::Contents> StateStore::Load(absl::Time now) {
  Contents contents;
  RETURN_IF_ERROR(LoadEntities(contents.config));
  RETURN_IF_ERROR(LoadResources(contents.config));
  RETURN_IF_ERROR(LoadRules(contents, now));
  RETURN_IF_ERROR(LoadHistory(contents.history));
  RETURN_IF_ERROR(
      database_.Run("SELECT draft FROM drafted_rules UNION SELECT draft FROM committed_drafts", {},
                    [&](const Row& row) {
                      contents.drafts.push_back(row.Number(0));
                      return absl::OkStatus();
                    }));
  RETURN_IF_ERROR(
      database_.Run("SELECT revision, last_port_id, rules FROM switch", {}, [&](const Row& row) {
        contents.revision = row.Number(0);
        contents.config.last_id = static_cast<PortId>(row.Number(1));
        const bool whole = std::ssize(contents.rules) == row.Number(2);
        return whole ? absl::OkStatus() : database_.Damaged("some rules are missing");
      }));
  return contents;
}

absl::Status StateStore::LoadEntities(Config& config) {
  RETURN_IF_ERROR(
      database_.Run("SELECT owner, message, checksum FROM bridges", {}, [&](const Row& row) {
        v1::Bridge message;
        RETURN_IF_ERROR(Parse(database_, row, 0, message));
        ASSIGN_OR_RETURN(BridgeSpec spec, DecodeBridgeSpec(message));
        config.bridges[message.name()].Mutable() = {.spec = std::move(spec), .owner = row.Text(0)};
        return absl::OkStatus();
      }));
  return database_.Run(
      "SELECT owner, message, checksum, number, id FROM ports", {}, [&](const Row& row) {
        v1::Port message;
        RETURN_IF_ERROR(Parse(database_, row, PortRest(row.Number(3), row.Number(4)), message));
        ASSIGN_OR_RETURN(PortSpec spec, DecodePortSpec(message));
        if (config.FindBridge(spec.bridge) == nullptr)
          return database_.Damaged("a port has no bridge");
        spec.Join(config.FindBridge(spec.bridge)->spec);
        config.ports.Mutable()[message.name()] = {std::move(spec), row.Text(0),
                                                  static_cast<PortNumber>(row.Number(3)),
                                                  static_cast<PortId>(row.Number(4))};
        return absl::OkStatus();
      });
}

absl::Status StateStore::LoadResources(Config& config) {
  return database_.Run("SELECT owner, message, checksum FROM resources", {}, [&](const Row& row) {
    v1::Entity message;
    RETURN_IF_ERROR(Parse(database_, row, 0, message));
    absl::StatusOr<ResourceSpec> spec = DecodeResource(message, NoNames);
    if (!spec.ok()) return database_.Damaged(spec.status().message());
    const ResourceKey key = ResourceKey::Of(RefOf(message)->bridge, *spec);
    if (!key.bridge.empty() && config.FindBridge(key.bridge) == nullptr)
      return database_.Damaged(key.Name() + " has no bridge");
    config.resources.Mutable()[key] =
        std::make_shared<const Resource>(Resource{key, *std::move(spec), row.Text(0)});
    return absl::OkStatus();
  });
}

absl::Status StateStore::LoadRules(Contents& contents, absl::Time now) {
  std::vector<IdRange> void_ids;  // The lowest last.
  RETURN_IF_ERROR(database_.Run(
      "SELECT first_id, last_id FROM drafted_rules WHERE removed = (draft IN committed_drafts) "
      "ORDER BY first_id DESC",
      {}, [&](const Row& row) {
        void_ids.push_back(
            {static_cast<uint64_t>(row.Number(0)), static_cast<uint64_t>(row.Number(1))});
        return absl::OkStatus();
      }));

  // Other threads decode the rows, a few batches at a time.
  constexpr size_t kDecoders = 3;
  const auto decode = std::bind_front(DecodeRules, std::cref(database_), std::ref(contents.config),
                                      now, now - absl::Now());
  std::vector<RuleRow> rows;
  std::deque<std::future<absl::StatusOr<std::vector<LoadedRule>>>> decoding;
  std::vector<LoadedRule> loaded;
  const auto hand_over = [&](size_t most_left) -> absl::Status {
    decoding.push_back(std::async(std::launch::async, decode, std::exchange(rows, {})));
    for (; decoding.size() > most_left; decoding.pop_front()) {
      ASSIGN_OR_RETURN(std::vector<LoadedRule> some, decoding.front().get());
      for (LoadedRule& each : some)
        contents.rules.push_back(loaded.emplace_back(std::move(each)).rule);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(database_.Run(
      "SELECT owner, message, checksum, id, created_ms, learned FROM rules ORDER BY id", {},
      [&](const Row& row) {
        const uint64_t id = row.Number(3);
        while (!void_ids.empty() && void_ids.back().last < id) void_ids.pop_back();
        if (!void_ids.empty() && void_ids.back().first <= id) return absl::OkStatus();
        rows.push_back(
            {row.Text(0), row.Text(1), row.Number(2), row.Number(3), row.Number(4), row.Number(5)});
        return rows.size() < 4 * kStoreBatch ? absl::OkStatus() : hand_over(kDecoders);
      }));
  RETURN_IF_ERROR(hand_over(0));
  AddToBridges(loaded);
  return absl::OkStatus();
}

absl::Status StateStore::LoadHistory(WriteHistory& history) {
  RETURN_IF_ERROR(database_.Run("SELECT name, revision FROM owners", {}, [&](const Row& row) {
    history.SetRevisions({{row.Text(0), row.Number(1)}});
    return absl::OkStatus();
  }));
  return database_.Run(
      "SELECT owner, id, revision, added, changed, removed, unchanged, ports FROM requests ORDER "
      "BY serial",
      {}, [&](const Row& row) {
        const auto count = [&](int column) { return static_cast<uint64_t>(row.Number(column)); };
        history.Remember({row.Text(0),
                          row.Text(1),
                          {count(2),
                           {count(3), count(4), count(5), count(6)},
                           absl::StrSplit(row.Bytes(7), '\n', absl::SkipEmpty())}});
        return absl::OkStatus();
      });
}

absl::Status StateStore::Commit(StoreChange& change, absl::Time now) {
  const bool has_more_to_write = change.draft && !change.draft->IsWritten();
  const bool waits = has_more_to_write || (!backlog_.Empty() && !change.sync);
  if (waits && !change.sync && backlog_.Takes(change) && HasDiskFor(CountChanges(*change.rules))) {
    if (!change.draft) change.draft.emplace(TakeIds(*change.rules), *change.rules);
    // Counts that outlast the daemon go by these ids, so no other rule may get them.
    RETURN_IF_ERROR(database_.Atomically([&] { return SaveLastId(); }, /*sync=*/false));
    backlog_.Push(change, now);
    change.draft.reset();
    return absl::OkStatus();
  }
  for (const bool passes = backlog_.LetsPass(change); !passes && !backlog_.Empty();)
    RETURN_IF_ERROR(WriteSomeOfBacklog(now, Never));
  while (change.draft && !change.draft->IsWritten())
    RETURN_IF_ERROR(WriteSomeOf(*change.draft, change.sync, now, Never));
  return Write(change, now);
}

// A write that is in force can no longer be refused.
bool StateStore::HasDiskFor(size_t rules) const {
  constexpr size_t kForEachRule = 1024;
  constexpr size_t kSpare = 64 << 20;
  std::error_code error;
  const size_t available = std::filesystem::space(database_.Path(), error).available;
  return !error && available >= kSpare + kForEachRule * (backlog_.Rules() + rules);
}

absl::Status StateStore::Sync(absl::Time now, FairMutex& lock) {
  // Others may add to the backlog meanwhile, and without end.
  const uint64_t last = !backlog_.Empty() ? backlog_.LastRevision() : 0;
  for (; !backlog_.Empty() && backlog_.Front().revision <= last; lock.Yield())
    RETURN_IF_ERROR(WriteSomeOfBacklog(now, [&] { return lock.ShouldYield(); }));
  RETURN_IF_ERROR(database_.Sync());
  for (const Draft::Id draft : std::exchange(to_purge_, {}))
    RETURN_IF_ERROR(Purge(draft, lock, /*sync=*/false));
  return absl::OkStatus();
}

absl::Status StateStore::WriteSomeOfBacklog(absl::Time now, Enough enough) {
  StoreChange& change = backlog_.Front();
  if (!change.draft->IsWritten()) return WriteSomeOf(*change.draft, change.sync, now, enough);
  RETURN_IF_ERROR(Write(change, now));
  to_purge_.push_back(change.draft->GetId());
  backlog_.Pop();
  return absl::OkStatus();
}

// Later changes may have passed this one.
absl::Status StateStore::Write(const StoreChange& change, absl::Time now) {
  const Config& before = change.before;
  const Config& after = change.after;
  const auto write = [&] {
    RETURN_IF_ERROR(WriteEntities(before, after));
    RETURN_IF_ERROR(WriteResources(before, after));
    RETURN_IF_ERROR(change.draft ? database_.Run("INSERT INTO committed_drafts VALUES (?)",
                                                 {change.draft->GetId()})
                                 : WriteRules(*change.rules, now));
    RETURN_IF_ERROR(WriteHistoryOf(change));
    if (after.last_id != before.last_id)
      RETURN_IF_ERROR(database_.Run("UPDATE switch SET last_port_id = ?", {Raw(after.last_id)}));
    return database_.Run(
        "UPDATE switch SET revision = max(revision, ?), last_rule_id = ?, rules = rules + ?",
        {change.revision, last_rule_id_, after.CountRules() - before.CountRules()});
  };
  return database_.Atomically(write, change.sync);
}

absl::Status StateStore::WriteEntities(const Config& before, const Config& after) {
  for (const auto& [name, bridge] : before.bridges) {
    if (after.FindBridge(name) != nullptr) continue;
    RETURN_IF_ERROR(database_.Run("DELETE FROM bridges WHERE name = ?", {name}));
  }
  for (const auto& [name, bridge] : after.bridges) {
    const BridgeConfig* old = before.FindBridge(name);
    if (old != nullptr && old->spec == bridge->spec && old->owner == bridge->owner) continue;
    const std::string message = EncodeBridgeSpec(bridge->spec).SerializeAsString();
    RETURN_IF_ERROR(
        database_.Run("REPLACE INTO bridges VALUES (?, ?, ?, ?)",
                      {name, bridge->owner, message, Checksum(bridge->owner, message)}));
  }
  if (before.ports.Get() == after.ports.Get()) return absl::OkStatus();
  for (const auto& [name, port] : *before.ports) {
    if (after.FindPort(name) != nullptr) continue;
    RETURN_IF_ERROR(database_.Run("DELETE FROM ports WHERE name = ?", {name}));
  }
  for (const auto& [name, port] : *after.ports) {
    if (const PortConfig* old = before.FindPort(name); old != nullptr && *old == port) continue;
    const std::string message = EncodePortSpec(port.spec).SerializeAsString();
    const int64_t checksum =
        Checksum(port.owner, message, PortRest(Raw(port.number), Raw(port.id)));
    RETURN_IF_ERROR(
        database_.Run("REPLACE INTO ports VALUES (?, ?, ?, ?, ?, ?)",
                      {name, port.owner, message, checksum, Raw(port.number), Raw(port.id)}));
  }
  return absl::OkStatus();
}

absl::Status StateStore::WriteResources(const Config& before, const Config& after) {
  absl::Status status;
  const auto key_of = [](const Resource& resource) {
    return absl::StrCat(ResourceName(resource.key.kind), "/", resource.key.bridge, "/",
                        resource.key.id);
  };
  after.ForEachNewResource(before, [&](const ResourcePtr& old) {
    if (status.ok()) status = database_.Run("DELETE FROM resources WHERE key = ?", {key_of(*old)});
  });
  before.ForEachNewResource(after, [&](const ResourcePtr& fresh) {
    if (!status.ok()) return;
    const std::string message = EncodeResource(fresh->spec, fresh->key.bridge).SerializeAsString();
    status =
        database_.Run("INSERT INTO resources VALUES (?, ?, ?, ?)",
                      {key_of(*fresh), fresh->owner, message, Checksum(fresh->owner, message)});
  });
  return status;
}

// Returns the first.
uint64_t StateStore::TakeIds(const RuleChangesMap& rules) {
  return std::exchange(last_rule_id_, last_rule_id_ + Draft::IdsFor(rules)) + 1;
}

absl::Status StateStore::WriteRules(const RuleChangesMap& changes, absl::Time now) {
  const Draft draft(TakeIds(changes), changes);
  for (const auto [first, last] : draft.removed)
    RETURN_IF_ERROR(database_.Run(kDeleteRules, {first, last}));
  for (const Draft::Added& added : draft.added)
    RETURN_IF_ERROR(AddRules(added, now, Never).status());
  return absl::OkStatus();
}

absl::StatusOr<size_t> StateStore::AddRules(const Draft::Added& added, absl::Time now,
                                            Enough enough) {
  const absl::Time wall = absl::Now();
  const auto encode = [&](absl::Span<const RulePtr> some) { return Serialize(added.bridge, some); };
  absl::Status status;
  size_t done = 0;
  InTwoStages(
      added.rules, kStoreBatch, encode, [&](absl::Span<const RulePtr> some, const auto& messages) {
        for (size_t i = 0; i < some.size() && status.ok(); ++i) {
          const Rule& rule = *some[i];
          const int64_t id = added.first_id + done++;
          const int64_t created = absl::ToUnixMillis(wall - (now - rule.created));
          status = database_.Run("INSERT INTO rules VALUES (?, ?, ?, ?, ?, ?)",
                                 {id, rule.owner, messages[i],
                                  Checksum(rule.owner, messages[i], id + created + rule.learned),
                                  created, int64_t{rule.learned}});
        }
        return status.ok() && done < kMostAtOnce && !enough();
      });
  RETURN_IF_ERROR(status);
  return done;
}

absl::Status StateStore::NoteInDraft(Draft::Id draft, bool removed,
                                     absl::Span<const IdRange> ranges) {
  for (const auto [first, last] : ranges) {
    RETURN_IF_ERROR(database_.Run("INSERT INTO drafted_rules VALUES (?, ?, ?, ?)",
                                  {draft, removed, first, last}));
  }
  return SaveLastId();
}

absl::Status StateStore::SaveLastId() {
  return database_.Run("UPDATE switch SET last_rule_id = ?", {last_rule_id_});
}

absl::Status StateStore::WriteSomeOf(Draft& draft, bool sync, absl::Time now, Enough enough) {
  if (std::vector<IdRange>& removed = draft.removed; !removed.empty()) {
    const auto some = absl::MakeConstSpan(removed).last(std::min(removed.size(), kMostAtOnce));
    RETURN_IF_ERROR(database_.Atomically(
        [&] { return NoteInDraft(draft.GetId(), /*removed=*/true, some); }, sync));
    removed.resize(removed.size() - some.size());
    return absl::OkStatus();
  }
  Draft::Added& added = draft.added.back();
  size_t done = 0;
  RETURN_IF_ERROR(database_.Atomically(
      [&]() -> absl::Status {
        ASSIGN_OR_RETURN(done, AddRules(added, now, enough));
        return NoteInDraft(draft.GetId(), /*removed=*/false,
                           SplitRange({added.first_id, added.first_id + done - 1}));
      },
      sync));
  added.first_id += done;
  added.rules.remove_prefix(done);
  if (added.rules.empty()) draft.added.pop_back();
  return absl::OkStatus();
}

absl::Status StateStore::Prepare(const RuleChangesMap& rules, bool sync,
                                 std::optional<Draft>& draft, absl::Time now, FairMutex& lock) {
  const uint64_t first_id = TakeIds(rules);
  lock.Unlocked([&] { draft.emplace(first_id, rules); });
  const size_t count = CountChanges(rules);
  const bool waits = !sync && count <= WriteBacklog::kMostRules;
  const auto enough = [&] { return lock.ShouldYield(); };
  for (; !waits && !draft->IsWritten(); lock.Yield())
    RETURN_IF_ERROR(WriteSomeOf(*draft, /*sync=*/true, now, enough));
  // In its turn, this would keep others waiting.
  const bool joins_backlog = waits && backlog_.HasRoomFor(count);
  return !backlog_.Empty() && !joins_backlog ? Sync(now, lock) : absl::OkStatus();
}

absl::Status StateStore::Purge(Draft::Id draft, FairMutex& lock, bool sync) {
  struct Note {
    int64_t row;
    IdRange ids;
    bool is_void;
  };
  for (bool done = false; !done; lock.Yield()) {
    std::vector<Note> notes;
    RETURN_IF_ERROR(database_.Run(
        "SELECT rowid, first_id, last_id, removed = (draft IN committed_drafts) FROM drafted_rules "
        "WHERE draft = ? LIMIT ?",
        {draft, kStoreBatch}, [&](const Row& row) {
          notes.push_back(
              {row.Number(0),
               {static_cast<uint64_t>(row.Number(1)), static_cast<uint64_t>(row.Number(2))},
               row.Number(3) != 0});
          return absl::OkStatus();
        }));
    RETURN_IF_ERROR(database_.Atomically(
        [&] {
          size_t deleted = 0;
          for (const auto& [row, ids, is_void] : notes) {
            if (deleted >= (lock.ShouldYield() ? kStoreBatch : kMostAtOnce))
              return absl::OkStatus();
            if (is_void) {
              RETURN_IF_ERROR(database_.Run(kDeleteRules, {ids.first, ids.last}));
              deleted += ids.last - ids.first + 1;
            }
            RETURN_IF_ERROR(database_.Run("DELETE FROM drafted_rules WHERE rowid = ?", {row}));
          }
          done = notes.size() < kStoreBatch;
          return done ? database_.Run("DELETE FROM committed_drafts WHERE draft = ?", {draft})
                      : absl::OkStatus();
        },
        sync));
  }
  return absl::OkStatus();
}

absl::Status StateStore::WriteHistoryOf(const StoreChange& change) {
  for (const auto& [owner, revision] : change.owner_revisions) {
    RETURN_IF_ERROR(revision == 0
                        ? database_.Run("DELETE FROM owners WHERE name = ?", {owner})
                        : database_.Run("REPLACE INTO owners VALUES (?, ?)", {owner, revision}));
  }
  if (change.requests.empty()) return absl::OkStatus();
  for (const auto& [owner, id, outcome] : change.requests) {
    const WriteCounts& counts = outcome.counts;
    RETURN_IF_ERROR(
        database_.Run("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                      {owner, id, outcome.revision, counts.added, counts.changed, counts.removed,
                       counts.unchanged, absl::StrJoin(outcome.ports, "\n")}));
  }
  return database_.Run("DELETE FROM requests WHERE serial <= last_insert_rowid() - ?",
                       {WriteHistory::kRequests});
}

}  // namespace flowtier
