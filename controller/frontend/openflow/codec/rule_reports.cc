#include "controller/frontend/openflow/codec/rule_reports.h"

#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/match.h"

namespace flowtier::openflow {
namespace {

// OpenFlow 1.5's statistics are entries like a match's.
enum Statistic : uint8_t { kDuration, kIdleTime, kRuleCount = 3, kPacketCount, kByteCount };

Writer& WriteStatistic(Writer& out, Statistic kind, uint64_t value) {
  const uint8_t bytes = kind == kRuleCount ? 4 : 8;
  return out.U16(0x8002).U8(kind << 1).U8(bytes).Number(value, bytes);
}

void WriteCountStatistics(Writer& out, Counts counts) {
  WriteStatistic(out, kPacketCount, counts.packets);
  WriteStatistic(out, kByteCount, counts.bytes);
}

uint64_t SecondsAndNanoseconds(absl::Duration time) {
  const timespec parts = absl::ToTimespec(std::max(time, absl::ZeroDuration()));
  return static_cast<uint64_t>(parts.tv_sec) << 32 | parts.tv_nsec;
}

// Zero would mean that it is unknown.
uint16_t NiciraAge(absl::Duration age) {
  return std::clamp<int64_t>(absl::ToInt64Seconds(age) + 1, 1, UINT16_MAX);
}

}  // namespace

void WriteRuleStatistics(Writer& out, const RuleReport& report, Version version, bool nicira) {
  const RuleSpec& rule = report.rule;
  const size_t start = out.Size();
  const uint64_t age = SecondsAndNanoseconds(report.age);
  const auto write_times = [&] {
    out.U16(rule.priority).U16(rule.idle_timeout).U16(rule.hard_timeout);
  };
  const auto write_counts = [&] {
    out.U64(rule.cookie).U64(report.counts.packets).U64(report.counts.bytes);
  };
  out.Zeros(version == Version::k15 ? 4 : 2).U8(rule.table).U8(0);
  if (version == Version::k10 && !nicira) WriteMatch10(out, rule.match);
  if (version != Version::k15) out.U64(age);
  write_times();
  if (nicira) {
    const size_t length_at = out.Size();
    out.U16(0).U16(NiciraAge(report.idle)).U16(NiciraAge(report.unchanged));
    write_counts();
    WriteNxmMatch(out, rule.match.Terms(), length_at);
  } else if (version == Version::k10) {
    out.Zeros(6);
    write_counts();
  } else if (version < Version::k15) {
    out.U16(rule.openflow_flags).U16(version == Version::k14 ? rule.importance : 0).Zeros(2);
    write_counts();
    WriteOxmMatch(out, rule.match.Terms(), version);
  } else {
    out.U16(rule.openflow_flags).U16(rule.importance).U64(rule.cookie);
    WriteOxmMatch(out, rule.match.Terms(), version);
    out.Property(0, [&] {
      WriteStatistic(out, kDuration, age);
      WriteStatistic(out, kIdleTime, SecondsAndNanoseconds(report.idle));
      WriteCountStatistics(out, report.counts);
    });
  }
  WriteInstructions(out, rule.actions, version, rule.match);
  out.SetLength(start, start);
}

void WriteAggregate(Writer& out, Counts counts, uint32_t rules, Version version) {
  if (version < Version::k15) {
    out.U64(counts.packets).U64(counts.bytes).U32(rules).Zeros(4);
  } else {
    out.Property(0, [&] { WriteCountStatistics(WriteStatistic(out, kRuleCount, rules), counts); });
  }
}

void WriteRuleRemoved(Writer& out, const RuleReport& report, RemovalReason reason, Version version,
                      bool nicira) {
  const RuleSpec& rule = report.rule;
  const uint64_t age = SecondsAndNanoseconds(report.age);
  if (version == Version::k15) {
    out.U8(rule.table).U8(static_cast<uint8_t>(reason)).U16(rule.priority);
    out.U16(rule.idle_timeout).U16(rule.hard_timeout).U64(rule.cookie);
    WriteOxmMatch(out, rule.match.Terms(), version);
    return out.Property(
        0, [&] { WriteCountStatistics(WriteStatistic(out, kDuration, age), report.counts); });
  }
  const bool is_10 = version == Version::k10;
  if (is_10 && !nicira) WriteMatch10(out, rule.match);
  out.U64(rule.cookie).U16(rule.priority).U8(static_cast<uint8_t>(reason));
  out.U8(!is_10 ? rule.table : nicira ? rule.table + 1 : 0).U64(age).U16(rule.idle_timeout);
  const size_t length_at = out.Size();
  out.U16(is_10 ? 0 : rule.hard_timeout).U64(report.counts.packets).U64(report.counts.bytes);
  if (!is_10) WriteOxmMatch(out, rule.match.Terms(), version);
  if (is_10 && nicira) WriteNxmMatch(out, rule.match.Terms(), length_at);
}

void WriteRuleUpdate(Writer& out, const RuleSpec& rule, RuleEvent event, RemovalReason reason,
                     bool with_actions, Version version) {
  const size_t start = out.Size();
  const auto why = static_cast<uint8_t>(event == RuleEvent::kRemoved ? reason : RemovalReason{});
  if (version >= Version::k14) {
    out.U16(0).U16(static_cast<uint16_t>(event)).U8(rule.table).U8(why);
    out.U16(rule.idle_timeout).U16(rule.hard_timeout).U16(rule.priority).Zeros(4).U64(rule.cookie);
    WriteOxmMatch(out, rule.match.Terms(), version);
  } else {
    // The extensions have no number for kInitial.
    out.U16(0).U16(static_cast<uint16_t>(std::max(event, RuleEvent::kAdded)) - 1).U16(why);
    out.U16(rule.priority).U16(rule.idle_timeout).U16(rule.hard_timeout);
    const size_t length_at = out.Size();
    const size_t match_at = out.U16(0).U8(rule.table).U8(0).U64(rule.cookie).Size();
    if (version == Version::k10) {
      WriteNxmMatch(out, rule.match.Terms(), length_at);
    } else {
      WriteOxmMatch(out, rule.match.Terms(), version);
      out.SetLength(length_at, match_at);
    }
  }
  if (with_actions) WriteInstructions(out, rule.actions, version, rule.match);
  out.SetLength(start, start);
}

}  // namespace flowtier::openflow
