// The labels of bridges and ports, as flags give them and lists show them.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_LABELS_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_LABELS_H_

#include <google/protobuf/map.h>

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_join.h"

namespace flowtier::cli {

using Labels = google::protobuf::Map<std::string, std::string>;

inline absl::Status SetLabels(const std::vector<std::string>& flags, Labels& labels) {
  for (const std::string& flag : flags) {
    const size_t equals = flag.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return absl::InvalidArgumentError("--label takes KEY=VALUE, not '" + flag + "'");
    }
    labels[flag.substr(0, equals)] = flag.substr(equals + 1);
  }
  return absl::OkStatus();
}

// "a=1,b=2", by key.
inline std::string FormatLabels(const Labels& labels) {
  const std::map<std::string, std::string> sorted(labels.begin(), labels.end());
  return absl::StrJoin(sorted, ",", absl::PairFormatter("="));
}

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_LABELS_H_
