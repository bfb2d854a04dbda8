// MatchParser: turns the items of a rule or filter that name fields into a Match.

#ifndef FLOWTIER_DATAPATH_TEXT_MATCH_PARSER_H_
#define FLOWTIER_DATAPATH_TEXT_MATCH_PARSER_H_

#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/words.h"

namespace flowtier::text {

class MatchParser {
 public:
  explicit MatchParser(const PortNames& ports) : ports_(ports) {}

  // Returns false if the item's key is no field or protocol. Its text must outlive the parser.
  absl::StatusOr<bool> Add(const Item& item);

  absl::StatusOr<Match> Finish();

  // What Add takes besides the field table's names, for suggestions.
  static std::vector<absl::string_view> Keywords();

 private:
  void AddExact(Field field, FieldValue value, const Item& item);
  void AddBits(const FieldBits& bits, const Item& item);
  void ResolveAliases();

  const PortNames& ports_;
  absl::InlinedVector<FieldBits, 12> terms_;
  absl::InlinedVector<absl::string_view, 12> sources_;  // The text of each term.
};

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_MATCH_PARSER_H_
