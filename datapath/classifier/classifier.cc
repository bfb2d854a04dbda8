#include "datapath/classifier/classifier.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "datapath/base/prefetch.h"

namespace flowtier {
namespace {

constexpr std::array kTrieFields = {Field::kIpv4Dst, Field::kIpv4Src, Field::kIpv6Dst,
                                    Field::kIpv6Src, Field::kTpDst,   Field::kTpSrc};

uint64_t HashOf(const FlowKey& key, const FlowKey& mask) { return key.Hash(mask, 1); }

size_t HashOfMask(const Match& match) {
  // Equal hashes cost only a closer look, so this need not mix well.
  const auto add = [](size_t hash, const auto& mask) {
    for (const uint64_t word : mask.words) hash = std::rotl(hash, 5) + word;
    return hash;
  };
  const size_t hash = add(0, match.mask);
  return match.metadata ? add(hash, match.metadata->mask) : hash;
}

PrefixTrie::Bits TrieBits(size_t trie, const FlowKey& key) {
  const FieldInfo& field = Describe(kTrieFields[trie]);
  return field.Get(key) << (128 - field.bits);
}

FlowKey PrefixMask(size_t trie, int length) {
  const FieldInfo& field = Describe(kTrieFields[trie]);
  return length == 0 ? FlowKey() : field.Place(field.AllOnes() << (field.bits - length));
}

// The bits known after each stage but the last, which adds the transport ports and flags.
std::array<FlowKey, 4> StageMasks() {
  constexpr std::array kAdded = {Category::kFraming, Category::kEthernet, Category::kProtocol,
                                 Category::kNetwork};
  std::array<FlowKey, kAdded.size()> stages;
  FlowKey known;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    for (const FieldInfo& field : HeaderFields()) {
      if (field.category == kAdded[stage]) known |= field.Mask();
    }
    stages[stage] = known;
  }
  return stages;
}

}  // namespace

namespace {

// What a later stage's ordinary key has no room for.
bool IsDetail(const FieldInfo& field) {
  using enum Field;
  if (field.id == kCtState || field.id == kCtZone || field.id == kCtMark) return false;
  return field.category == Category::kConnection || field.id == kDpHash;
}

// A total order of masks, which puts those with more bits first.
bool IsNarrower(const FlowKey& a, const MetadataKey& a_metadata, const FlowKey& b,
                const MetadataKey& b_metadata) {
  const int more = a.CountBits() + a_metadata.CountBits() - b.CountBits() - b_metadata.CountBits();
  if (more != 0) return more > 0;
  const int order = std::memcmp(a.words, b.words, sizeof(a.words));
  return (order != 0
              ? order
              : std::memcmp(a_metadata.words, b_metadata.words, sizeof(a_metadata.words))) > 0;
}

}  // namespace

// The state of one lookup.
class Classifier::Search {
 public:
  Search(const Classifier& table, const FlowKey& key, const MetadataKey& metadata,
         FlowKey& consulted, Reads& reads)
      : table_(table), key_(key), metadata_(metadata), consulted_(consulted), reads_(reads) {}

  const RulePtr* BestRule() {
    const RulePtr* best = nullptr;
    const Subtable* best_subtable = nullptr;
    const auto beats_best = [&](uint16_t priority, const Subtable& subtable) {
      return best == nullptr || Beats(priority, subtable, (*best)->spec.priority, *best_subtable);
    };
    for (const Cow<Subtable>& subtable : table_.subtables_) {
      if (subtable->clauses) continue;
      if (!beats_best(subtable->max_priority, *subtable)) break;
      const absl::Span<const RulePtr> rules = In(*subtable);
      if (!rules.empty() && beats_best(rules[0]->spec.priority, *subtable)) {
        best = rules.data();
        best_subtable = subtable.Get();
      }
    }
    return best;
  }

  // The priorities and ids of the conjunctions above `floor` that the key completes, highest first.
  std::vector<std::pair<int, uint32_t>> Conjunctions(int floor) {
    absl::btree_map<std::tuple<int, uint32_t, int>, uint64_t, std::greater<>> matched;
    for (const Cow<Subtable>& subtable : table_.subtables_) {
      if (subtable->max_priority <= floor) break;
      if (!subtable->clauses) continue;
      for (const RulePtr& rule : In(*subtable)) {
        if (rule->spec.priority <= floor || !Matches(*rule)) continue;
        ForEachAction<action::Conjunction>(rule->spec.actions, [&](action::Conjunction part) {
          matched[{rule->spec.priority, part.id, part.clauses}] |= uint64_t{1} << (part.clause - 1);
        });
      }
    }
    std::vector<std::pair<int, uint32_t>> complete;
    for (const auto& [conjunction, clauses] : matched) {
      const auto [priority, id, needed] = conjunction;
      if (std::popcount(clauses) == needed) complete.emplace_back(priority, id);
    }
    return complete;
  }

 private:
  struct Prefixes : PrefixTrie::Result {
    int consulted = 0;  // Leading bits of the field that are in the mask already.

    // How many leading bits show that no prefix of this length matches; zero if one does.
    int Proof(int length) const { return lengths[length] ? 0 : std::min(length, decided_by); }
  };

  bool Matches(const Rule& rule) const {
    const Match& match = rule.spec.match;
    return match.Matches(key_) && (!match.metadata || match.metadata->Matches(metadata_));
  }

  // The best rule that matches, and then those with the same hash.
  absl::Span<const RulePtr> In(const Subtable& subtable) {
    const bool reports = reads_.bits != nullptr && subtable.metadata;
    if (reports) *reads_.bits |= subtable.metadata->early;
    if (AlreadyRuledOut(subtable)) return {};
    uint64_t seed = subtable.StageSeed(metadata_);
    for (const Stage& stage : subtable.stages) {
      if (stage.rules.Find(key_.Hash(stage.mask, seed)) == nullptr)
        return Miss(subtable, stage.mask);
    }
    if (subtable.late) {
      reads_.discovery |= subtable.discovery;
      if (reports) *reads_.bits |= subtable.metadata->all;
      seed = subtable.RuleSeed(metadata_);
    }
    if (const auto* rules = subtable.rules.Find(key_.Hash(subtable.mask, seed))) {
      for (size_t i = 0; i < rules->size(); ++i) {
        if (!Matches(*(*rules)[i])) continue;
        consulted_ |= subtable.mask;
        return absl::MakeConstSpan(*rules).subspan(i);
      }
    }
    return Miss(subtable, subtable.mask);
  }

  // Whether bits that earlier subtables needed rule this one out too.
  bool AlreadyRuledOut(const Subtable& subtable) const {
    for (size_t trie = 0; trie < kTries; ++trie) {
      if (!prefixes_[trie]) continue;
      const int proof = prefixes_[trie]->Proof(subtable.prefix_lengths[trie]);
      if (proof != 0 && proof <= prefixes_[trie]->consulted) return true;
    }
    return false;
  }

  // The bits of `searched` rule the subtable out. Consults them, or a prefix that does as well.
  absl::Span<const RulePtr> Miss(const Subtable& subtable, const FlowKey& searched) {
    if (consulted_.Covers(searched)) return {};
    for (size_t trie = 0; trie < kTries; ++trie) {
      const int length = subtable.prefix_lengths[trie];
      if (length == 0 || TrieBits(trie, searched) == 0) continue;
      // A trie is walked only on a miss, because a large one costs more than the hash tables.
      std::optional<Prefixes>& prefixes = prefixes_[trie];
      if (!prefixes) prefixes = {{table_.tries_[trie].Lookup(TrieBits(trie, key_))}};
      if (const int proof = prefixes->Proof(length); proof != 0) {
        consulted_ |= PrefixMask(trie, proof);
        prefixes->consulted = std::max(prefixes->consulted, proof);
        return {};
      }
    }
    consulted_ |= searched;
    return {};
  }

  const Classifier& table_;
  const FlowKey& key_;
  const MetadataKey& metadata_;
  FlowKey& consulted_;
  Reads& reads_;
  std::array<std::optional<Prefixes>, kTries> prefixes_;
};

const RulePtr* Classifier::Lookup(const FlowKey& key, const MetadataKey& metadata,
                                  FlowKey& consulted, Reads& reads) const {
  Search search(*this, key, metadata, consulted, reads);
  const RulePtr* best = search.BestRule();
  if (clauses_ == 0) return best;
  int floor = best != nullptr ? (*best)->spec.priority : -1;
  for (const auto& [priority, id] : search.Conjunctions(floor)) {
    if (priority < floor) break;
    MetadataKey completed = metadata;
    completed.conj_id = htonl(id);
    const RulePtr* rule = Search(*this, key, completed, consulted, reads).BestRule();
    if (rule == nullptr) continue;
    floor = priority;
    if (best == nullptr || Beats((*rule)->spec, (*best)->spec)) best = rule;
  }
  return best;
}

bool Classifier::WinsThroughout(const Rule& rule, const FlowKey& key, const FlowKey& region,
                                Overlaps& overlaps) const {
  constexpr size_t kMostToSearch = 1 << 14;
  if (!region.Covers(rule.spec.match.mask) || clauses_ + with_metadata_ > 0) return false;
  const Subtable& own = *subtables_[IndexOf(rule.spec.match, false)];
  for (const Cow<Subtable>& higher : subtables_) {
    if (!Beats(higher->max_priority, *higher, rule.spec.priority, own)) break;
    const auto rules_out = [&](const Stage& stage) {
      return region.Covers(stage.mask) && stage.rules.Find(HashOf(key, stage.mask)) == nullptr;
    };
    if (region.Covers(higher->mask) || std::ranges::any_of(higher->stages, rules_out)) continue;
    const FlowKey common = higher->mask & region;
    if (!common.Any() || higher->rules.Size() > kMostToSearch) return false;

    auto& priorities = overlaps.priorities_[{higher.Get(), common}];
    if (priorities.empty()) {
      higher->rules.ForEach([&](uint64_t /*hash*/, const auto& rules) {
        for (const RulePtr& other : rules) {
          uint16_t& highest = priorities[HashOf(other->spec.match.value, common)];
          highest = std::max(highest, other->spec.priority);
        }
      });
    }
    const auto found = priorities.find(HashOf(key, common));
    if (found != priorities.end() && Beats(found->second, *higher, rule.spec.priority, own)) {
      return false;
    }
  }
  return true;
}

RulePtr Classifier::Find(const Match& match, uint16_t priority) const {
  for (const bool clauses : {false, true}) {
    if (clauses && clauses_ == 0) break;
    const size_t index = IndexOf(match, clauses);
    if (index == subtables_.size()) continue;
    if (const auto* rules = subtables_[index]->rules.Find(subtables_[index]->RuleHash(match))) {
      for (const RulePtr& rule : *rules) {
        if (rule->spec.priority == priority && rule->spec.match == match) return rule;
      }
    }
  }
  return nullptr;
}

void Classifier::Insert(RulePtr rule) {
  const Match& match = rule->spec.match;
  const uint16_t priority = rule->spec.priority;
  const bool clause = rule->spec.IsClause();
  const size_t index = IndexOf(match, clause);
  if (index == subtables_.size()) {
    subtables_.push_back({{}, HashOfMask(match)});
    subtables_.back().Mutable() = NewSubtable(match, clause);
  }
  clauses_ += clause;
  with_metadata_ += static_cast<bool>(match.metadata);
  Subtable& subtable = subtables_[index].Mutable();

  const uint64_t seed = subtable.StageSeed(match.metadata.OrDefault().value);
  for (Stage& stage : subtable.stages) ++stage.rules[match.value.Hash(stage.mask, seed)];
  for (size_t trie = 0; trie < kTries; ++trie) {
    const int length = subtable.prefix_lengths[trie];
    if (length != 0) tries_[trie].Insert(TrieBits(trie, match.value), length);
  }
  auto& rules = subtable.rules[subtable.RuleHash(match)];
  const auto lower = std::ranges::find_if(
      rules, [&](const RulePtr& other) { return other->spec.priority < priority; });
  rules.insert(lower, std::move(rule));
  ++subtable.priorities.Mutable()[priority];
  ++size_;
  Reposition(index);
}

void Classifier::Erase(const Rule& rule) {
  const Match match = rule.spec.match;  // The rule may die below.
  const size_t index = IndexOf(match, rule.spec.IsClause());
  clauses_ -= rule.spec.IsClause();
  with_metadata_ -= static_cast<bool>(match.metadata);
  Subtable& subtable = subtables_[index].Mutable();

  for (Stage& stage : subtable.stages) {
    const uint64_t hash =
        match.value.Hash(stage.mask, subtable.StageSeed(match.metadata.OrDefault().value));
    if (--stage.rules[hash] == 0) stage.rules.Erase(hash);
  }
  for (size_t trie = 0; trie < kTries; ++trie) {
    const int length = subtable.prefix_lengths[trie];
    if (length != 0) tries_[trie].Erase(TrieBits(trie, match.value), length);
  }
  auto& priorities = subtable.priorities.Mutable();
  if (--priorities[rule.spec.priority] == 0) priorities.erase(rule.spec.priority);
  const uint64_t hash = subtable.RuleHash(match);
  auto& rules = subtable.rules[hash];
  rules.erase(std::ranges::find(rules, &rule, &RulePtr::get));
  if (rules.empty()) subtable.rules.Erase(hash);
  --size_;

  if (subtable.rules.Empty()) {
    subtables_.erase(subtables_.begin() + index);
  } else {
    Reposition(index);
  }
}

bool Classifier::MatchesOn(const MetadataKey& bits) const {
  return with_metadata_ != 0 && std::ranges::any_of(subtables_, [&](const Cow<Subtable>& subtable) {
           return subtable->metadata && (subtable->metadata->all & bits).Any();
         });
}

void Classifier::ForEach(const Match& match, absl::FunctionRef<void(const RulePtr&)> visit) const {
  // In the order of their hashes, each would be a wait for memory. So they go in batches, which are
  // small enough for a `visit` that shares a lock.
  constexpr size_t kBatch = 4096;
  std::vector<const RulePtr*> candidates;
  const auto visit_batch = [&] {
    for (size_t next = kPrefetchDistance; const RulePtr* rule : candidates) {
      if (next < candidates.size()) Prefetch(candidates[next++]->get());
      if (match.Contains((*rule)->spec.match)) visit(*rule);
    }
    candidates.clear();
  };
  const auto add = [&](uint64_t /*hash*/, const auto& rules) {
    for (const RulePtr& rule : rules) candidates.push_back(&rule);
    if (candidates.size() >= kBatch) visit_batch();
  };
  for (const Cow<Subtable>& subtable : subtables_) {
    if (subtable->Holds(match)) {
      if (const auto* rules = subtable->rules.Find(subtable->RuleHash(match))) add(0, *rules);
    } else if (subtable->mask.Covers(match.mask)) {
      subtable->rules.ForEach(add);
    }
  }
  visit_batch();
}

void Classifier::ForEachShape(absl::FunctionRef<void(const Shape&, size_t)> visit) const {
  for (const Cow<Subtable>& subtable : subtables_) {
    for (const auto& [priority, rules] : *subtable->priorities)
      visit({subtable->mask, priority, !subtable->metadata && !subtable->clauses}, rules);
  }
}

bool Classifier::Beats(uint16_t a_priority, const Subtable& a, uint16_t b_priority,
                       const Subtable& b) {
  if (a_priority != b_priority) return a_priority > b_priority;
  if (a.mask_bits != b.mask_bits) return a.mask_bits > b.mask_bits;
  return IsNarrower(a.mask, a.metadata.OrDefault().all, b.mask, b.metadata.OrDefault().all);
}

bool Classifier::Beats(const RuleSpec& a, const RuleSpec& b) {
  if (a.priority != b.priority) return a.priority > b.priority;
  return IsNarrower(a.match.mask, a.match.metadata.OrDefault().mask, b.match.mask,
                    b.match.metadata.OrDefault().mask);
}

bool Classifier::Subtable::Holds(const Match& match) const {
  if (mask != match.mask) return false;
  return metadata && match.metadata ? metadata->all == match.metadata->mask
                                    : !metadata && !match.metadata;
}

Classifier::Subtable Classifier::NewSubtable(const Match& match, bool clauses) {
  static const std::array kStageMasks = StageMasks();
  const FlowKey& mask = match.mask;
  Subtable subtable{.mask = mask, .clauses = clauses, .mask_bits = mask.CountBits()};
  if (match.metadata) {
    MetadataMasks metadata = {match.metadata->mask, match.metadata->mask};
    for (const FieldInfo& field : MetadataFields()) {
      subtable.discovery |= field.IsDiscovery() && field.Get(metadata.all) != 0;
      if (field.IsDiscovery() || IsDetail(field)) field.Set(metadata.early, 0);
    }
    subtable.metadata = Boxed(metadata);
    subtable.late = metadata.early != metadata.all;
    subtable.mask_bits += metadata.all.CountBits();
    if (metadata.early.Any() && mask.Any()) subtable.stages.emplace_back();
  }
  FlowKey previous;
  for (const FlowKey& stage : kStageMasks) {
    const FlowKey bits = mask & stage;
    if (bits != previous && bits != mask) subtable.stages.push_back({.mask = bits});
    previous = bits;
  }
  if (subtable.late) subtable.stages.push_back({.mask = mask});
  for (size_t trie = 0; trie < kTries; ++trie) {
    const FlowKey bits = mask & Describe(kTrieFields[trie]).Mask();
    const int length = bits.CountBits();
    if (bits == PrefixMask(trie, length)) subtable.prefix_lengths[trie] = length;
  }
  return subtable;
}

size_t Classifier::IndexOf(const Match& match, bool clauses) const {
  const bool is_long = subtables_.size() > 2;
  const auto fits = [&, hash = is_long ? HashOfMask(match) : 0](const HashedSubtable& it) {
    return (!is_long || it.mask_hash == hash) && it->Holds(match) && it->clauses == clauses;
  };
  return std::ranges::find_if(subtables_, fits) - subtables_.begin();
}

void Classifier::Reposition(size_t index) {
  Subtable& subtable = subtables_[index].Mutable();
  subtable.max_priority = subtable.priorities->begin()->first;
  const auto in_order = [&](size_t first) {
    const Subtable& a = *subtables_[first];
    const Subtable& b = *subtables_[first + 1];
    return Beats(a.max_priority, a, b.max_priority, b);
  };
  for (; index > 0 && !in_order(index - 1); --index) {
    std::swap(subtables_[index - 1], subtables_[index]);
  }
  for (; index + 1 < subtables_.size() && !in_order(index); ++index) {
    std::swap(subtables_[index], subtables_[index + 1]);
  }
}

}  // namespace flowtier
