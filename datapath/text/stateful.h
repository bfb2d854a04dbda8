// The actions that have a little language of their own, `ct` and `learn`, in and out.

#ifndef FLOWTIER_DATAPATH_TEXT_STATEFUL_H_
#define FLOWTIER_DATAPATH_TEXT_STATEFUL_H_

#include <string>

#include "datapath/text/rule_text.h"

namespace flowtier::text {

// Of what is between the parentheses.
absl::StatusOr<Action> ParseCt(absl::string_view argument, const PortNames& ports);
absl::StatusOr<Action> ParseLearn(absl::string_view argument, const PortNames& ports);

std::string FormatCt(const action::Ct& ct);
std::string FormatLearn(const action::Learn& learn);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_STATEFUL_H_
