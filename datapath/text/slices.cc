#include "datapath/text/slices.h"

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "datapath/text/values.h"
#include "datapath/text/vocabulary.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

absl::string_view NameIn(absl::string_view text) { return text.substr(0, text.find('[')); }

// "[]" leaves out the "present" bit above vlan_vid.
int UsualWidth(const FieldInfo& field) {
  return field.bits - (field.id == Field::kVlanVid ? 1 : 0);
}

// As written: the bits of nw_tos are counted from the ECN bits below it.
absl::StatusOr<Slice> ParseWritten(absl::string_view text) {
  const absl::string_view name = NameIn(text);
  ASSIGN_OR_RETURN(const FieldInfo* field, FindTarget(name));
  const int below = IsTos(name) ? kTosShift : 0;
  text.remove_prefix(name.size());
  if (text.empty() || text == "[]")
    return Slice{field->id, 0, static_cast<uint8_t>(UsualWidth(*field) + below)};
  if (!absl::ConsumePrefix(&text, "[") || !absl::ConsumeSuffix(&text, "]")) {
    return Invalid("expected FIELD[], FIELD[BIT] or FIELD[FIRST..LAST]");
  }
  const size_t dots = text.find("..");
  const auto highest = static_cast<uint8_t>(field->bits + below - 1);
  ASSIGN_OR_RETURN(const uint8_t first, ParseInteger(text.substr(0, dots), highest));
  if (dots == absl::string_view::npos) return Slice{field->id, first, 1};
  ASSIGN_OR_RETURN(const uint8_t last, ParseInteger(text.substr(dots + 2), highest));
  if (last < first) return Invalid("the lower bit comes first");
  return Slice{field->id, first, static_cast<uint8_t>(last - first + 1)};
}

}  // namespace

absl::StatusOr<Assignment> SplitAssignment(absl::string_view text) {
  const size_t arrow = text.rfind("->");
  if (arrow != absl::string_view::npos)
    return Assignment{text.substr(0, arrow), text.substr(arrow + 2)};
  // An unquoted "->" makes the shell redirect, and leaves the '-'.
  return Invalid("expected VALUE->FIELD",
                 absl::EndsWith(text, "-") ? "; in a shell, put the rule in quotes" : "");
}

absl::StatusOr<const FieldInfo*> FindTarget(absl::string_view name) {
  if (const FieldInfo* field = FindField(name)) return field;
  if (IsTos(name)) return &Describe(Field::kIpDscp);
  if (Is(name, "dl_vlan") || Is(name, "dl_vlan_pcp")) {
    return Invalid(name, " is only for matching; use mod_vlan_vid or mod_vlan_pcp");
  }
  return NoSuchField(name);
}

bool NamesSlice(absl::string_view text) {
  return absl::EndsWith(text, "]") || FindField(text) != nullptr;
}

absl::StatusOr<Slice> ParseSlice(absl::string_view text) {
  ASSIGN_OR_RETURN(Slice slice, ParseWritten(text));
  if (!IsTos(NameIn(text))) return slice;
  if (slice.offset < kTosShift)
    return Invalid("the low two bits of nw_tos are nw_ecn; write nw_tos[2..7]");
  slice.offset -= kTosShift;
  return slice;
}

std::string FormatSlice(Slice slice) {
  const FieldInfo& field = Describe(slice.field);
  if (slice.offset == 0 && slice.width == UsualWidth(field)) return absl::StrCat(field.name, "[]");
  if (slice.width == 1) return absl::StrCat(field.name, "[", slice.offset, "]");
  return absl::StrCat(field.name, "[", slice.offset, "..", slice.offset + slice.width - 1, "]");
}

// OpenFlow 1.0 has no set_field, so its dumps spell one as a load, even of all of nw_tos.
absl::StatusOr<FieldBits> ParseLoadedBits(Assignment load) {
  ASSIGN_OR_RETURN(const Slice slice, ParseWritten(load.target));
  ASSIGN_OR_RETURN(const FieldValue value, ParseNumber(load.value, slice.Largest()));
  const int below = IsTos(NameIn(load.target)) ? kTosShift : 0;
  return FieldBits{slice.field, value << slice.offset >> below, slice.Mask() >> below};
}

}  // namespace flowtier::text
