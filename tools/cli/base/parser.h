// What flowtier and flowtier-lab share, so that a user sees one command: the global flags, the form
// of help, the messages about a wrong command line, and the exit statuses.
//
// It is all inline, because each translation unit with CLI11 is slow to compile.

#ifndef FLOWTIER_TOOLS_CLI_BASE_PARSER_H_
#define FLOWTIER_TOOLS_CLI_BASE_PARSER_H_

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "datapath/text/words.h"
#include "proto/version.h"
#include "tools/cli/base/global_flags.h"
#include "tools/cli/base/output.h"
#include "tools/client/client.h"

namespace flowtier::cli {

inline constexpr int kFailed = 1;
inline constexpr int kBadUsage = 2;
inline constexpr int kInterrupted = 130;  // As a shell reports Ctrl-C.

// An empty name is more likely an unset shell variable than a wish for the default.
inline CLI::Validator Name() {
  return {[](const std::string& name) {
            return name.empty() ? "it is empty" : IsUtf8(name) ? "" : "it is not UTF-8";
          },
          ""};
}

CLI::Option* AddName(CLI::App& command, const char* flag, auto& target, const char* help) {
  return command.add_option(flag, target, help)->type_name("NAME")->check(Name());
}

// Adds a command, whose help ends with an example.
inline CLI::App& Describe(CLI::App& parent, const std::string& name, const std::string& summary,
                          const std::string& example) {
  return *parent.add_subcommand(name, summary)
              ->footer(absl::StrCat("Example:\n  flowtier ", example,
                                    "\n\nSee 'flowtier --help' for the global flags."));
}

// Prints a command's error, if any, and returns the program's exit status.
inline int Finish(absl::Status status) {
  // A list cut short by a full disk must not pass for a backup.
  status.Update(FlushOutput());
  if (status.ok()) return 0;
  for (absl::string_view line : absl::StrSplit(status.message(), '\n')) PrintDiagnostic(line);
  return absl::IsCancelled(status) ? kInterrupted : kFailed;
}

class Parser {
 public:
  using Action = std::function<absl::Status()>;

  explicit Parser(const std::string& description) : app_(description, "flowtier") {
    app_.fallthrough();  // Global flags may follow the command.
    app_.require_subcommand(0, 1);
    app_.set_version_flag("--version", absl::StrCat("flowtier ", kVersion));
    app_.add_option("--server", server_, "unix:PATH or HOST:PORT")
        ->type_name("ADDRESS")
        ->envname("FLOWTIER_SERVER")
        ->capture_default_str();
    CLI::Option* authority = app_.add_option("--tls-ca", tls_.authority,
                                             "Who signs the daemon's certificate, for HOST:PORT");
    authority->type_name("FILE")->envname("FLOWTIER_TLS_CA");
    authority->needs(app_.add_option("--tls-cert", tls_.certificate, "This client's certificate")
                         ->type_name("FILE")
                         ->envname("FLOWTIER_TLS_CERT")
                         ->needs(authority));
    authority->needs(app_.add_option("--tls-key", tls_.key, "Its private key")
                         ->type_name("FILE")
                         ->envname("FLOWTIER_TLS_KEY")
                         ->needs(authority));
    app_.add_flag("--json", flags_.json, "Print the API's reply as JSON");
    AddName(app_, "--bridge", flags_.bridge, "The bridge to act on (default: default)");
    AddName(app_, "--owner", flags_.owner, "Write as this owner (default: cli); list only theirs");
  }

  // Where commands are declared.
  CLI::App& app() { return app_; }

  // Run calls `action` if the command line chooses `command`. Returns `command`.
  CLI::App& SetAction(CLI::App& command, Action action) {
    return *command.callback([this, action = std::move(action)] { chosen_ = action; });
  }

  // Parses the command line, runs the chosen action, and returns the exit status.
  int Run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {  // For help or the version.
      return app_.exit(request);
    } catch (const CLI::ExtrasError&) {
      return Complain(UnexpectedWord());
    } catch (const CLI::ParseError& error) {
      return Complain(error.what());
    }
    if (!chosen_) {
      std::fputs(app_.help().c_str(), stderr);
      return kBadUsage;
    }
    return Finish(chosen_());
  }

  // For the actions.
  GlobalFlags& flags() { return flags_; }
  const std::string& server() const { return server_; }
  absl::StatusOr<Client> Connect() const {
    return Client::Connect(server_, tls_.authority.empty() ? std::nullopt : std::optional(tls_));
  }

 private:
  int Complain(const std::string& fault) const {
    std::string command = app_.get_name();
    for (const CLI::App* app = &app_; !app->get_subcommands().empty();) {
      app = app->get_subcommands().front();
      absl::StrAppend(&command, " ", app->get_name());
    }
    PrintDiagnostic(absl::StrCat(fault, " (see '", command, " --help')"));
    return kBadUsage;
  }

  // CLI11's own message lists the words backwards, and suggests nothing.
  std::string UnexpectedWord() const {
    std::vector<std::string> known;
    for (const CLI::App* app = &app_;; app = app->get_subcommands().front()) {
      for (const CLI::Option* option : app->get_options()) known.push_back(option->get_name());
      if (!app->get_subcommands().empty()) continue;
      for (const CLI::App* command : app->get_subcommands({})) known.push_back(command->get_name());
      break;
    }
    const std::string word = app_.remaining(/*recurse=*/true).front();
    return absl::StrCat("unexpected ", text::Quoted(word),
                        text::Suggestion(word, {known.begin(), known.end()}));
  }

  CLI::App app_;
  Action chosen_;
  std::string server_ = kDefaultServer;
  ClientTls tls_;
  GlobalFlags flags_;
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_BASE_PARSER_H_
