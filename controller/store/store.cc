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

// Of rules: what one thread encodes while another stores, and the least between two breaks.
constexpr size_t kStoreBatch = 2048;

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

absl::Status StateStore::Commit(const Change& change, absl::Time now) {
  const Config& after = change.after;
  const auto write = [&] {
    RETURN_IF_ERROR(WriteEntities(change.before, after));
    RETURN_IF_ERROR(WriteResources(change.before, after));
    RETURN_IF_ERROR(change.draft
                        ? database_.Run("INSERT INTO committed_drafts VALUES (?)", {*change.draft})
                        : WriteRules(change.rules, now));
    RETURN_IF_ERROR(WriteHistoryOf(change));
    return database_.Run(
        "UPDATE switch SET revision = ?, last_port_id = ?, last_rule_id = ?, rules = ?",
        {change.revision, Raw(after.last_id), last_rule_id_, after.CountRules()});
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

absl::Status StateStore::WriteRules(const RuleChangesMap& changes, absl::Time now) {
  for (const auto& [bridge, rules] : changes) {
    for (const RulePtr& rule : rules.removed) {
      RETURN_IF_ERROR(database_.Run("DELETE FROM rules WHERE id = ?", {rule->id.load()}));
    }
    RETURN_IF_ERROR(AddRules(bridge, rules.added.All(), now, [] { return false; }).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> StateStore::AddRules(const std::string& bridge,
                                            absl::Span<const RulePtr> rules, absl::Time now,
                                            absl::FunctionRef<bool()> enough) {
  const absl::Time wall = absl::Now();
  const auto encode = [&](absl::Span<const RulePtr> some) { return Serialize(bridge, some); };
  absl::Status status;
  size_t added = 0;
  InTwoStages(
      rules, kStoreBatch, encode, [&](absl::Span<const RulePtr> some, const auto& messages) {
        for (size_t i = 0; i < some.size() && status.ok(); ++i) {
          const Rule& rule = *some[i];
          const int64_t id = rule.id = ++last_rule_id_;
          const int64_t created = absl::ToUnixMillis(wall - (now - rule.created));
          status = database_.Run("INSERT INTO rules VALUES (?, ?, ?, ?, ?, ?)",
                                 {id, rule.owner, messages[i],
                                  Checksum(rule.owner, messages[i], id + created + rule.learned),
                                  created, int64_t{rule.learned}});
        }
        added += some.size();
        return status.ok() && !enough();
      });
  RETURN_IF_ERROR(status);
  return added;
}

// None is so long that deleting it would keep others waiting.
std::vector<StateStore::IdRange> StateStore::RangesOf(absl::Span<const RulePtr> rules) {
  std::vector<uint64_t> ids;
  ids.reserve(rules.size());
  for (const RulePtr& rule : rules) ids.push_back(rule->id);
  std::ranges::sort(ids);
  std::vector<IdRange> ranges;
  for (const uint64_t id : ids) {
    if (ranges.empty() || id != ranges.back().last + 1 || id - ranges.back().first == kStoreBatch)
      ranges.push_back({id, id});
    ranges.back().last = id;
  }
  return ranges;
}

absl::Status StateStore::NoteInDraft(DraftId draft, bool removed,
                                     absl::Span<const IdRange> ranges) {
  for (const auto [first, last] : ranges) {
    RETURN_IF_ERROR(database_.Run("INSERT INTO drafted_rules VALUES (?, ?, ?, ?)",
                                  {draft, removed, first, last}));
  }
  return database_.Run("UPDATE switch SET last_rule_id = ?", {last_rule_id_});
}

absl::Status StateStore::WriteDraft(DraftId draft, const RuleChangesMap& rules, absl::Time now,
                                    FairMutex& lock) {
  // Whoever comes next may have to wait for so many to reach the disk.
  constexpr size_t kMostAtOnce = 16 * kStoreBatch;
  for (const auto& [bridge, changes] : rules) {
    const std::vector<IdRange> removed =
        lock.Unlocked([&, &changes = changes] { return RangesOf(changes.removed.All()); });
    for (size_t done = 0; done < removed.size(); done += kMostAtOnce) {
      RETURN_IF_ERROR(database_.Atomically([&] {
        return NoteInDraft(draft, /*removed=*/true,
                           absl::MakeConstSpan(removed).subspan(done, kMostAtOnce));
      }));
      lock.Yield();
    }
    for (absl::Span<const RulePtr> left = changes.added.All(); !left.empty(); lock.Yield()) {
      RETURN_IF_ERROR(database_.Atomically([&, &bridge = bridge]() -> absl::Status {
        ASSIGN_OR_RETURN(const size_t added, AddRules(bridge, left.subspan(0, kMostAtOnce), now,
                                                      [&] { return lock.ShouldYield(); }));
        return NoteInDraft(draft, /*removed=*/false,
                           RangesOf(std::exchange(left, left.subspan(added)).first(added)));
      }));
    }
  }
  return absl::OkStatus();
}

absl::Status StateStore::Purge(DraftId draft, FairMutex& lock) {
  constexpr size_t kMostAtOnce = 16 * kStoreBatch;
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
    RETURN_IF_ERROR(database_.Atomically([&] {
      size_t deleted = 0;
      for (const auto& [row, ids, is_void] : notes) {
        if (deleted >= (lock.ShouldYield() ? kStoreBatch : kMostAtOnce)) return absl::OkStatus();
        if (is_void) {
          RETURN_IF_ERROR(
              database_.Run("DELETE FROM rules WHERE id BETWEEN ? AND ?", {ids.first, ids.last}));
          deleted += ids.last - ids.first + 1;
        }
        RETURN_IF_ERROR(database_.Run("DELETE FROM drafted_rules WHERE rowid = ?", {row}));
      }
      done = notes.size() < kStoreBatch;
      return done ? database_.Run("DELETE FROM committed_drafts WHERE draft = ?", {draft})
                  : absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

absl::Status StateStore::WriteHistoryOf(const Change& change) {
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
