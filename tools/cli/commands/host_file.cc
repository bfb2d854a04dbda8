#include "tools/cli/commands/host_file.h"

#include <yaml-cpp/yaml.h>

#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/words.h"

namespace flowtier::cli {
namespace {

// Names the slips of typing and pasting for which the YAML parser would blame something else.
absl::StatusOr<absl::string_view> TakeYamlLine(absl::string_view& rest) {
  ASSIGN_OR_RETURN(const absl::string_view line, text::TakeLine(rest));
  const absl::string_view words = absl::StripTrailingAsciiWhitespace(text::StripComment(line));
  if (absl::StrContains(words, "\u00a0"))
    return text::Invalid("it has a no-break space; type a plain one");
  if (absl::StartsWith(words, "\t")) return text::Invalid("it is indented with a tab; use spaces");
  if (absl::StartsWith(words, "```")) return text::Invalid("``` is Markdown; remove the line");
  return line;
}

class HostFileParser {
 public:
  HostFileParser(const std::string& name, const FlagParsers& parsers)
      : name_(name), parsers_(parsers) {}

  absl::StatusOr<HostFile> Parse(absl::string_view contents) && {
    for (int line = 1; !contents.empty(); ++line) {
      const absl::StatusOr<absl::string_view> taken = TakeYamlLine(contents);
      RETURN_IF_ERROR(WithContext(taken.status(), absl::StrCat(name_, ":", line)));
      absl::StrAppend(&yaml_, *taken, "\n");
    }
    std::vector<YAML::Node> documents;
    try {
      documents = YAML::LoadAll(yaml_);
    } catch (const YAML::Exception& error) {
      return text::Invalid(name_, ":", error.mark.line + 1, ": ", error.msg);
    }
    std::erase_if(documents, [](const YAML::Node& document) { return document.IsNull(); });
    if (documents.size() > 1) return Fault(documents[1], "the file may have only one document");
    if (!documents.empty()) RETURN_IF_ERROR(ReadTop(documents[0]));
    if (has_bridges_) return std::move(file_);
    return text::Invalid(name_, " has no bridges; to remove them all, write `bridges: {}`");
  }

 private:
  using Visit = absl::FunctionRef<absl::Status(const YAML::Node& key, const YAML::Node& value)>;

  static int LineOf(const YAML::Node& node) { return node.Mark().line + 1; }
  absl::Status At(const YAML::Node& node, const absl::Status& status) const {
    return WithContext(status, absl::StrCat(name_, ":", LineOf(node)));
  }
  absl::Status Fault(const YAML::Node& node, const auto&... why) const {
    return At(node, text::Invalid(why...));
  }

  // Aliases could make a short file stand for a huge one.
  absl::Status Spend(const YAML::Node& node) {
    constexpr size_t kForAliases = 16 << 20;
    spent_ += 1 + node.Scalar().size();
    return spent_ <= yaml_.size() + kForAliases ? absl::OkStatus()
                                                : Fault(node, "aliases repeat too much");
  }

  absl::StatusOr<std::string> Scalar(const YAML::Node& node, const YAML::Node& key) {
    if (!node.IsScalar()) return Fault(key, text::Quoted(key.Scalar()), " needs a plain value");
    if (!IsUtf8(node.Scalar())) return Fault(node, "an escape gives bytes that are not UTF-8");
    RETURN_IF_ERROR(Spend(node));
    return node.Scalar();
  }

  // Nothing counts as an empty map.
  absl::Status ForEachPair(const YAML::Node& map, Visit visit) {
    if (!map.IsMap() && !map.IsNull()) return Fault(map, "expected lines of the form `NAME: ...`");
    std::set<std::string> keys;
    for (const auto& pair : map) {
      ASSIGN_OR_RETURN(const std::string key, Scalar(pair.first, pair.first));
      if (!keys.insert(key).second) return Fault(pair.first, text::Quoted(key), " is given twice");
      RETURN_IF_ERROR(visit(pair.first, pair.second));
    }
    return absl::OkStatus();
  }

  absl::Status ReadTop(const YAML::Node& top) {
    return ForEachPair(top, [&](const YAML::Node& key, const YAML::Node& value) -> absl::Status {
      if (key.Scalar() == "owner") {
        ASSIGN_OR_RETURN(file_.owner, Scalar(value, key));
        return file_.owner->empty() ? Fault(key, "the owner is empty") : absl::OkStatus();
      }
      if (key.Scalar() == "zones") return ReadTexts(key, value, "", ResourceKind::kZone);
      if (key.Scalar() != "bridges")
        return At(key, text::UnknownOption(key.Scalar(), {"owner", "bridges", "zones"}));
      has_bridges_ = value.IsMap();  // A file that is cut short here must remove nothing.
      return ForEachPair(value, std::bind_front(&HostFileParser::ReadBridge, this));
    });
  }

  absl::Status ReadBridge(const YAML::Node& name, const YAML::Node& settings) {
    HostFile::Bridge bridge = {LineOf(name)};
    bridge.message.set_name(name.Scalar());
    BridgeFlags flags;
    RETURN_IF_ERROR(
        ForEachPair(settings, [&](const YAML::Node& key, const YAML::Node& value) -> absl::Status {
          if (key.Scalar() == "ports")
            return ForEachPair(value,
                               std::bind_front(&HostFileParser::ReadPort, this, name.Scalar()));
          if (key.Scalar() == "rules") return ReadTexts(key, value, name.Scalar(), std::nullopt);
          for (const auto& [kind, singular, in_bridge] : kResources) {
            if (in_bridge && key.Scalar() == absl::StrCat(singular, "s"))
              return ReadTexts(key, value, name.Scalar(), kind);
          }
          bridge.has_settings = true;
          ASSIGN_OR_RETURN(std::vector<std::string> words, AsFlags(key, value));
          return At(key, parsers_.bridge(std::move(words), flags));
        }));
    RETURN_IF_ERROR(At(name, Apply(flags, bridge.message)));
    file_.bridges.push_back(std::move(bridge));
    return absl::OkStatus();
  }

  absl::Status ReadPort(const std::string& bridge, const YAML::Node& name,
                        const YAML::Node& settings) {
    if (!port_names_.insert(name.Scalar()).second)
      return Fault(name, "port ", text::Quoted(name.Scalar()), " is in two bridges");
    PortFlags flags;
    RETURN_IF_ERROR(
        ForEachPair(settings, [&](const YAML::Node& key, const YAML::Node& value) -> absl::Status {
          ASSIGN_OR_RETURN(std::vector<std::string> words, AsFlags(key, value));
          return At(key, parsers_.port(std::move(words), flags));
        }));
    const std::string type = flags.type.value_or("device");
    if (!flags.if_absent && (type == "device" || type == "bond")) flags.if_absent = "wait";
    v1::Port& port = file_.ports.emplace_back(HostFile::Port{LineOf(name)}).message;
    port.set_name(name.Scalar());
    port.set_bridge(bridge);
    return At(name, Apply(flags, port));
  }

  absl::StatusOr<std::vector<std::string>> AsFlags(const YAML::Node& key, const YAML::Node& value) {
    std::vector<std::string> words;
    if (key.Scalar() == "labels") {
      RETURN_IF_ERROR(
          ForEachPair(value, [&](const YAML::Node& label, const YAML::Node& node) -> absl::Status {
            ASSIGN_OR_RETURN(const std::string text, Scalar(node, label));
            words.push_back(absl::StrCat("--label=", label.Scalar(), "=", text));
            return absl::OkStatus();
          }));
      return words;
    }
    const bool repeats = key.Scalar() == "queues";
    for (const YAML::Node& item : Items(value)) {
      ASSIGN_OR_RETURN(const std::string text, Scalar(item, key));
      words.push_back(repeats ? "--queue=" + text : text);
    }
    if (repeats) return words;
    const std::string joined = absl::StrJoin(words, ",");
    if (joined.empty()) return Fault(key, text::Quoted(key.Scalar()), " needs a value");
    return std::vector{absl::StrCat("--", key.Scalar(), "=", joined)};
  }

  static std::vector<YAML::Node> Items(const YAML::Node& value) {
    if (value.IsSequence()) return {value.begin(), value.end()};
    return value.IsNull() ? std::vector<YAML::Node>() : std::vector{value};
  }

  absl::Status ReadTexts(const YAML::Node& key, const YAML::Node& value, const std::string& bridge,
                         std::optional<ResourceKind> kind) {
    for (const YAML::Node& item : Items(value)) {
      if (!item.IsScalar())
        return Fault(item.IsNull() ? key : item, "expected text; put it in quotes if it has ': '");
      ASSIGN_OR_RETURN(std::string lines, Scalar(item, key));
      const char sign = yaml_[item.Mark().pos];
      if (sign == '>') return Fault(item, "`>` would join the lines; use `|`");
      const bool is_block = sign == '|';  // Its text begins on the next line.
      file_.texts.push_back({LineOf(item) + (is_block ? 1 : 0), bridge, kind, std::move(lines)});
    }
    return absl::OkStatus();
  }

  const std::string& name_;
  const FlagParsers& parsers_;
  std::string yaml_;  // With plain line ends, and no byte-order mark.
  size_t spent_ = 0;
  bool has_bridges_ = false;
  std::set<std::string> port_names_;
  HostFile file_;
};

}  // namespace

absl::StatusOr<HostFile> HostFile::Parse(absl::string_view contents, const std::string& name,
                                         const FlagParsers& parsers) {
  return HostFileParser(name, parsers).Parse(contents);
}

}  // namespace flowtier::cli
