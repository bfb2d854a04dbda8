// The CNI plugin: reads a configuration on standard input, and prints a result or an error.

#include <cstdlib>
#include <iostream>

#include "datapath/base/status_macros.h"
#include "proto/version.h"
#include "tools/cni/plugin.h"

namespace flowtier::cni {
namespace {

// Reads standard input into `config`.
absl::StatusOr<Json> Answer(absl::string_view command, Json& config) try {
  config = Json::parse(std::cin, nullptr, /*allow_exceptions=*/command != "VERSION");
  if (command == "VERSION") return Json{{"supportedVersions", kVersions}};
  ASSIGN_OR_RETURN(const Request request, Request::Parse(config));
  return Serve(request);
} catch (const Json::exception& error) {  // Bad syntax, or a part that has the wrong shape.
  return Error(Code::kUndecodable, error.what());
}

int Main() {
  const char* command = std::getenv("CNI_COMMAND");
  if (command == nullptr) {
    std::cerr << "flowtier's CNI plugin " << kVersion << ", for a container runtime to call\n";
    return 2;
  }
  Json config;
  const absl::StatusOr<Json> answer = Answer(command, config);
  Json reply = answer.ok() ? *answer
                           : Json{{"code", CodeOf(answer.status())},
                                  {"msg", std::string(answer.status().message())}};
  if (reply.is_null()) return 0;
  const bool has_version = config.contains("cniVersion") && config["cniVersion"].is_string();
  reply["cniVersion"] = has_version ? config["cniVersion"] : Json(kVersions.back());
  std::cout << reply.dump(2, ' ', true, Json::error_handler_t::replace) << std::endl;
  return answer.ok() && std::cout ? 0 : 1;
}

}  // namespace
}  // namespace flowtier::cni

int main() { return flowtier::cni::Main(); }
