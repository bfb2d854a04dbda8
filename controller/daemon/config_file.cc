#include "controller/daemon/config_file.h"

#include <algorithm>
#include <iterator>
#include <sstream>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "datapath/text/words.h"

namespace flowtier {
namespace {

bool HasOpenList(absl::string_view setting) {
  return std::ranges::count(setting, '[') > std::ranges::count(setting, ']');
}

}  // namespace

std::vector<CLI::ConfigItem> ConfigFile::from_config(std::istream& input) const {
  const std::string contents(std::istreambuf_iterator<char>(input), {});
  std::vector<CLI::ConfigItem> items;
  std::map<std::string, int> first_lines;
  std::string setting;  // A list may go on over several lines.
  int first_line = 0;
  absl::string_view rest = contents;
  for (int line = 1; !rest.empty(); ++line) {
    const absl::StatusOr<absl::string_view> taken = text::TakeLine(rest);
    if (!taken.ok()) Refuse(line, taken.status().message());
    const absl::string_view words = absl::StripAsciiWhitespace(text::StripComment(*taken));
    if (words.empty() || words.front() == ';') continue;
    if (setting.empty() && absl::EqualsIgnoreCase(words, "[default]")) continue;
    if (setting.empty()) first_line = line;
    absl::StrAppend(&setting, words);
    if (HasOpenList(setting)) continue;

    CLI::ConfigItem item = ParseSetting(setting, first_line);
    if (const auto [first, fresh] = first_lines.emplace(item.name, first_line); fresh) {
      items.push_back(std::move(item));
    } else if (app_.get_option("--" + item.name)->get_items_expected_max() > 1) {
      auto& list = std::ranges::find(items, item.name, &CLI::ConfigItem::name)->inputs;
      list.insert(list.end(), item.inputs.begin(), item.inputs.end());
    } else {
      Refuse(first_line, absl::StrCat(item.name, " is already set on line ", first->second));
    }
    setting.clear();
  }
  if (!setting.empty()) Refuse(first_line, "a '[' is never closed");
  return items;
}

CLI::ConfigItem ConfigFile::ParseSetting(const std::string& setting, int line) const {
  if (absl::StrContains(setting, "\u00a0"))
    Refuse(line, "it has a no-break space; type a plain one");
  std::istringstream stream(setting);
  const std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(stream);
  if (items.size() != 1) Refuse(line, text::Quoted(setting) + " is not `name = value`");
  const CLI::ConfigItem& item = items.front();

  const std::string name = item.fullname();
  const CLI::Option* option = app_.get_option_no_throw("--" + name);
  if (option == nullptr || !option->get_configurable()) {
    std::vector<absl::string_view> known;
    for (const CLI::Option* each : app_.get_options()) {
      if (each->get_configurable()) known.push_back(each->get_lnames().front());
    }
    Refuse(line, text::UnknownOption(name, known).message());
  }
  const bool is_flag = option->get_expected_min() == 0;
  if (setting.back() == '=' || (!is_flag && !absl::StrContains(setting, '=')))
    Refuse(line, name + " needs a value");
  if (std::ranges::count(setting, '"') % 2 != 0) Refuse(line, "a '\"' is never closed");
  // CLI11 would cut the value there.
  if (absl::StrContains(setting, '#')) Refuse(line, "a value cannot hold a '#'");
  if (option->empty()) lines_["--" + name] = line;
  return item;
}

std::string ConfigFile::PlaceOf(absl::string_view message) const {
  for (const absl::string_view word : absl::StrSplit(message, absl::ByAnyChar(" :"))) {
    if (const auto found = lines_.find(std::string(word)); found != lines_.end())
      return Place(found->second);
  }
  return "";
}

std::string ConfigFile::Place(int line) const {
  return absl::StrCat(app_.get_config_ptr()->as<std::string>(), ":", line, ": ");
}

void ConfigFile::Refuse(int line, absl::string_view why) const {
  throw CLI::ConfigError(absl::StrCat(Place(line), why));
}

}  // namespace flowtier
