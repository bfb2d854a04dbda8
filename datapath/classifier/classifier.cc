#include "datapath/classifier/classifier.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

namespace flowtier {
namespace {

constexpr std::array kTrieFields = {Field::kIpv4Dst, Field::kIpv4Src, Field::kIpv6Dst,
                                    Field::kIpv6Src, Field::kTpDst,   Field::kTpSrc};

uint64_t HashOf(const FlowKey& key, const FlowKey& mask) { return key.Hash(mask, 1); }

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
  std::array<FlowKey, 4> stages;
  const auto add = [&](size_t from, std::initializer_list<Field> fields) {
    for (size_t stage = from; stage < stages.size(); ++stage) {
      for (Field field : fields) stages[stage] |= Describe(field).Mask();
    }
  };
  using enum Field;
  add(0, {kInPort, kEthType, kVlanTci});
  add(1, {kEthSrc, kEthDst});
  add(2, {kIpProto, kIpFrag});
  add(3, {kIpv4Src, kIpv4Dst, kIpv6Src, kIpv6Dst, kIpDscp, kIpEcn, kIpTtl});
  return stages;
}

}  // namespace

// The state of one lookup.
class Classifier::Search {
 public:
  Search(const Classifier& table, const FlowKey& key, FlowKey& consulted)
      : table_(table), key_(key), consulted_(consulted) {}

  const RulePtr* In(const Subtable& subtable) {
    if (AlreadyRuledOut(subtable)) return nullptr;
    for (const Stage& stage : subtable.stages) {
      if (stage.rules.Find(HashOf(key_, stage.mask)) == nullptr) return Miss(subtable, stage.mask);
    }
    if (const auto* rules = subtable.rules.Find(HashOf(key_, subtable.mask))) {
      for (const RulePtr& rule : *rules) {
        if (!rule->spec.match.Matches(key_)) continue;
        consulted_ |= subtable.mask;
        return &rule;
      }
    }
    return Miss(subtable, subtable.mask);
  }

 private:
  struct Prefixes : PrefixTrie::Result {
    int consulted = 0;  // Leading bits of the field that are in the mask already.

    // How many leading bits show that no prefix of this length matches; zero if one does.
    int Proof(int length) const { return lengths[length] ? 0 : std::min(length, decided_by); }
  };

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
  const RulePtr* Miss(const Subtable& subtable, const FlowKey& searched) {
    if (consulted_.Covers(searched)) return nullptr;
    for (size_t trie = 0; trie < kTries; ++trie) {
      const int length = subtable.prefix_lengths[trie];
      if (length == 0 || TrieBits(trie, searched) == 0) continue;
      // A trie is walked only on a miss, because a large one costs more than the hash tables.
      std::optional<Prefixes>& prefixes = prefixes_[trie];
      if (!prefixes) prefixes = {{table_.tries_[trie].Lookup(TrieBits(trie, key_))}};
      if (const int proof = prefixes->Proof(length); proof != 0) {
        consulted_ |= PrefixMask(trie, proof);
        prefixes->consulted = std::max(prefixes->consulted, proof);
        return nullptr;
      }
    }
    consulted_ |= searched;
    return nullptr;
  }

  const Classifier& table_;
  const FlowKey& key_;
  FlowKey& consulted_;
  std::array<std::optional<Prefixes>, kTries> prefixes_;
};

const RulePtr* Classifier::Lookup(const FlowKey& key, FlowKey& consulted) const {
  Search search(*this, key, consulted);
  const RulePtr* best = nullptr;
  const Subtable* best_subtable = nullptr;
  const auto beats_best = [&](uint16_t priority, const Subtable& subtable) {
    return best == nullptr || Beats(priority, subtable, (*best)->spec.priority, *best_subtable);
  };
  for (const Cow<Subtable>& subtable : subtables_) {
    if (!beats_best(subtable->max_priority, *subtable)) break;
    const RulePtr* rule = search.In(*subtable);
    if (rule != nullptr && beats_best((*rule)->spec.priority, *subtable)) {
      best = rule;
      best_subtable = subtable.Get();
    }
  }
  return best;
}

bool Classifier::WinsThroughout(const Rule& rule, const FlowKey& key, const FlowKey& region,
                                Overlaps& overlaps) const {
  constexpr size_t kMostToSearch = 1 << 14;
  if (!region.Covers(rule.spec.match.mask)) return false;
  const Subtable& own = *subtables_[IndexOf(rule.spec.match.mask)];
  for (const Cow<Subtable>& rival : subtables_) {
    if (!Beats(rival->max_priority, *rival, rule.spec.priority, own)) break;
    const auto rules_out = [&](const Stage& stage) {
      return region.Covers(stage.mask) && stage.rules.Find(HashOf(key, stage.mask)) == nullptr;
    };
    if (region.Covers(rival->mask) || std::ranges::any_of(rival->stages, rules_out)) continue;
    const FlowKey common = rival->mask & region;
    if (!common.Any() || rival->rules.Size() > kMostToSearch) return false;

    auto& priorities = overlaps.priorities_[{rival.Get(), common}];
    if (priorities.empty()) {
      rival->rules.ForEach([&](uint64_t /*hash*/, const auto& rules) {
        for (const RulePtr& other : rules) {
          uint16_t& highest = priorities[HashOf(other->spec.match.value, common)];
          highest = std::max(highest, other->spec.priority);
        }
      });
    }
    const auto found = priorities.find(HashOf(key, common));
    if (found != priorities.end() && Beats(found->second, *rival, rule.spec.priority, own)) {
      return false;
    }
  }
  return true;
}

RulePtr Classifier::Find(const Match& match, uint16_t priority) const {
  const size_t index = IndexOf(match.mask);
  if (index == subtables_.size()) return nullptr;
  if (const auto* rules = subtables_[index]->rules.Find(HashOf(match.value, match.mask))) {
    for (const RulePtr& rule : *rules) {
      if (rule->spec.priority == priority && rule->spec.match == match) return rule;
    }
  }
  return nullptr;
}

void Classifier::Insert(RulePtr rule) {
  const Match& match = rule->spec.match;
  const uint16_t priority = rule->spec.priority;
  const size_t index = IndexOf(match.mask);
  if (index == subtables_.size()) subtables_.emplace_back().Mutable() = NewSubtable(match.mask);
  Subtable& subtable = subtables_[index].Mutable();

  for (Stage& stage : subtable.stages) ++stage.rules[HashOf(match.value, stage.mask)];
  for (size_t trie = 0; trie < kTries; ++trie) {
    const int length = subtable.prefix_lengths[trie];
    if (length != 0) tries_[trie].Insert(TrieBits(trie, match.value), length);
  }
  auto& rules = subtable.rules[HashOf(match.value, match.mask)];
  const auto lower = std::ranges::find_if(
      rules, [&](const RulePtr& other) { return other->spec.priority < priority; });
  rules.insert(lower, std::move(rule));
  ++subtable.priorities.Mutable()[priority];
  ++size_;
  Reposition(index);
}

void Classifier::Erase(const Rule& rule) {
  const Match match = rule.spec.match;  // The rule may die below.
  const size_t index = IndexOf(match.mask);
  Subtable& subtable = subtables_[index].Mutable();

  for (Stage& stage : subtable.stages) {
    const uint64_t hash = HashOf(match.value, stage.mask);
    if (--stage.rules[hash] == 0) stage.rules.Erase(hash);
  }
  for (size_t trie = 0; trie < kTries; ++trie) {
    const int length = subtable.prefix_lengths[trie];
    if (length != 0) tries_[trie].Erase(TrieBits(trie, match.value), length);
  }
  auto& priorities = subtable.priorities.Mutable();
  if (--priorities[rule.spec.priority] == 0) priorities.erase(rule.spec.priority);
  const uint64_t hash = HashOf(match.value, match.mask);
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

void Classifier::ForEach(const Match& match, absl::FunctionRef<void(const RulePtr&)> visit) const {
  const auto visit_all = [&](uint64_t /*hash*/, const auto& rules) {
    for (const RulePtr& rule : rules) {
      if (match.Matches(rule->spec.match.value)) visit(rule);
    }
  };
  for (const Cow<Subtable>& subtable : subtables_) {
    if (subtable->mask == match.mask) {
      if (const auto* rules = subtable->rules.Find(HashOf(match.value, match.mask)))
        visit_all(0, *rules);
    } else if (subtable->mask.Covers(match.mask)) {
      subtable->rules.ForEach(visit_all);
    }
  }
}

bool Classifier::Beats(uint16_t a_priority, const Subtable& a, uint16_t b_priority,
                       const Subtable& b) {
  if (a_priority != b_priority) return a_priority > b_priority;
  if (a.mask_bits != b.mask_bits) return a.mask_bits > b.mask_bits;
  return std::memcmp(a.mask.words, b.mask.words, sizeof(a.mask.words)) > 0;
}

Classifier::Subtable Classifier::NewSubtable(const FlowKey& mask) {
  static const std::array kStageMasks = StageMasks();
  Subtable subtable{.mask = mask, .mask_bits = mask.CountBits()};
  FlowKey previous;
  for (const FlowKey& stage : kStageMasks) {
    const FlowKey bits = mask & stage;
    if (bits != previous && bits != mask) subtable.stages.push_back({.mask = bits});
    previous = bits;
  }
  for (size_t trie = 0; trie < kTries; ++trie) {
    const FlowKey bits = mask & Describe(kTrieFields[trie]).Mask();
    const int length = bits.CountBits();
    if (bits == PrefixMask(trie, length)) subtable.prefix_lengths[trie] = length;
  }
  return subtable;
}

size_t Classifier::IndexOf(const FlowKey& mask) const {
  return std::ranges::find_if(subtables_, [&](const auto& it) { return it->mask == mask; }) -
         subtables_.begin();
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
