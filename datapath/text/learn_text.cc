// learn(table=10,hard_timeout=300,vlan_tci[0..11],dl_dst[]=dl_src[],load:1->reg0[0],output:in_port[])

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/text/slices.h"
#include "datapath/text/stateful.h"
#include "datapath/text/values.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

using Part = action::Learn::Part;

// A constant may be spelt as the field's values are if it is for all of it, or else as a number.
absl::StatusOr<Part> ParsePart(Part::Kind kind, absl::string_view target, absl::string_view source,
                               const PortNames& ports) {
  Part part = {kind};
  ASSIGN_OR_RETURN(part.to, ParseSlice(target));
  if (NamesSlice(source)) {
    ASSIGN_OR_RETURN(part.from, ParseSlice(source));
    return part;
  }
  const absl::StatusOr<FieldValue> number = ParseNumber(source, part.to.Largest());
  if (number.ok() || part.to != Slice::Whole(part.to.field)) {
    ASSIGN_OR_RETURN(part.value, number);
    return part;
  }
  ASSIGN_OR_RETURN(const FieldBits bits, ParseBits(Describe(part.to.field), source, ports));
  if (bits.mask != part.to.Mask())
    return Invalid("it takes no mask; give the bits, as in nw_dst[8..31]");
  part.value = bits.value;
  return part;
}

absl::StatusOr<Part> ParsePart(const Item& item, const PortNames& ports) {
  if (Is(item.key, "output")) {
    ASSIGN_OR_RETURN(const Slice from, ParseSlice(item.value));
    return Part{.kind = Part::Kind::kOutput, .from = from};
  }
  if (!Is(item.key, "load"))
    return ParsePart(Part::Kind::kMatch, item.key, item.text == item.key ? item.key : item.value,
                     ports);
  ASSIGN_OR_RETURN(const Assignment load, SplitAssignment(item.value));
  return ParsePart(Part::Kind::kLoad, load.target, load.value, ports);
}

absl::Status Add(const Item& item, const PortNames& ports, Settings& settings,
                 action::Learn& learn) {
  if (Is(item.key, "table")) {
    ASSIGN_OR_RETURN(learn.table, ParseInteger<uint8_t>(item.value, kMaxTable));
  } else if (Is(item.key, "priority")) {
    ASSIGN_OR_RETURN(learn.priority, ParseInteger<uint16_t>(item.value));
  } else if (Is(item.key, "idle_timeout")) {
    ASSIGN_OR_RETURN(learn.idle_timeout, ParseInteger<uint16_t>(item.value));
  } else if (Is(item.key, "hard_timeout")) {
    ASSIGN_OR_RETURN(learn.hard_timeout, ParseInteger<uint16_t>(item.value));
  } else if (Is(item.key, "cookie")) {
    ASSIGN_OR_RETURN(learn.cookie, ParseInteger<uint64_t>(item.value));
  } else if (Is(item.key, "limit")) {
    ASSIGN_OR_RETURN(learn.limit, ParseInteger<uint32_t>(item.value));
  } else if (Is(item.key, "result_dst")) {
    ASSIGN_OR_RETURN(learn.result, ParseSlice(item.value));
  } else if (item.IsFlag("delete_learned")) {
    learn.delete_learned = true;
  } else if (Is(item.key, "fin_idle_timeout") || Is(item.key, "fin_hard_timeout")) {
    return UnknownOption(item.key, {}, {item.key});
  } else if (!item.IsFlag("send_flow_rem")) {  // Watch reports every rule's end.
    ASSIGN_OR_RETURN(learn.parts.emplace_back(), ParsePart(item, ports));
    return absl::OkStatus();
  }
  return settings.Note(item);
}

std::string FormatPart(const Part& part) {
  const std::string source =
      part.from ? FormatSlice(*part.from) : absl::StrFormat("%#x", part.value);
  if (part.kind == Part::Kind::kOutput) return "output:" + source;
  if (part.kind == Part::Kind::kLoad)
    return absl::StrCat("load:", source, "->", FormatSlice(part.to));
  if (part.from == part.to) return source;
  const FieldInfo& field = Describe(part.to.field);
  if (part.from || part.to != Slice::Whole(field.id) || field.id == Field::kVlanVid) {
    return absl::StrCat(FormatSlice(part.to), "=", source);
  }
  return absl::StrCat(field.name, "=", FormatValue(field, part.value));
}

}  // namespace

absl::StatusOr<Action> ParseLearn(absl::string_view argument, const PortNames& ports) {
  action::Learn learn;
  Settings settings;
  for (ItemReader items(argument); !items.done();) {
    ASSIGN_OR_RETURN(const Item item, items.Next());
    RETURN_IF_ERROR(Blame(item.text, Add(item, ports, settings, learn)));
  }
  return learn;
}

std::string FormatLearn(const action::Learn& learn) {
  std::vector<std::string> items = {absl::StrCat("table=", learn.table)};
  if (learn.idle_timeout != 0) items.push_back(absl::StrCat("idle_timeout=", learn.idle_timeout));
  if (learn.hard_timeout != 0) items.push_back(absl::StrCat("hard_timeout=", learn.hard_timeout));
  if (learn.priority != kDefaultPriority)
    items.push_back(absl::StrCat("priority=", learn.priority));
  if (learn.delete_learned) items.emplace_back("delete_learned");
  if (learn.cookie != 0) items.push_back(absl::StrCat("cookie=0x", absl::Hex(learn.cookie)));
  if (learn.limit != 0) items.push_back(absl::StrCat("limit=", learn.limit));
  if (learn.result) items.push_back("result_dst=" + FormatSlice(*learn.result));
  for (const Part& part : learn.parts) items.push_back(FormatPart(part));
  return absl::StrCat("learn(", absl::StrJoin(items, ","), ")");
}

}  // namespace flowtier::text
