// ConfigFile: reads the file of `flowtierd --config`, and remembers where each option stands in it.

#ifndef FLOWTIER_CONTROLLER_DAEMON_CONFIG_FILE_H_
#define FLOWTIER_CONTROLLER_DAEMON_CONFIG_FILE_H_

#include <CLI/CLI.hpp>
#include <istream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace flowtier {

// CLI11 parses each setting. Given the whole file, it would skip what it cannot read, and keep no
// line numbers.
class ConfigFile final : public CLI::ConfigTOML {
 public:
  // `app` must outlive it.
  explicit ConfigFile(const CLI::App& app) : app_(app) {}

  // Throws a CLI::ConfigError that begins with "FILE:LINE: ".
  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override;

  // "FILE:LINE: " if an error's message names an option that the file has set, or else "".
  std::string PlaceOf(absl::string_view message) const;

 private:
  CLI::ConfigItem ParseSetting(const std::string& setting, int line) const;
  std::string Place(int line) const;
  [[noreturn]] void Refuse(int line, absl::string_view why) const;

  const CLI::App& app_;
  // By option, as in "--tiers". Those that the command line overrides are left out.
  mutable std::map<std::string, int> lines_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_DAEMON_CONFIG_FILE_H_
