#include "tools/cli/other_programs.h"

#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"

namespace flowtier::cli {
namespace {

// It is found relative to this program and not on PATH, so that both are from the same build.
absl::StatusOr<std::string> FindProgram(absl::string_view name) {
  std::error_code error;
  const std::filesystem::path here =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  if (error) return SystemError(absl::StrCat("read /proc/self/exe to find ", name), error.value());
  const std::vector<std::string> directories = {
      here,
      here.parent_path() / "libexec/flowtier",  // From /usr/bin, in the Debian package.
      here.parent_path() / "lab",               // From tools/cli, in Bazel's output.
  };
  for (const std::string& directory : directories) {
    std::string path = absl::StrCat(directory, "/", name);
    if (std::filesystem::exists(path, error)) return path;
  }
  return absl::NotFoundError(absl::StrCat(
      "this command needs the program ", name, ", which is in none of ",
      absl::StrJoin(directories, ", "), ": reinstall the package, or build it with `./dev build`"));
}

}  // namespace

absl::Status ExecProgram(absl::string_view name, char** argv) {
  ASSIGN_OR_RETURN(std::string path, FindProgram(name));
  std::vector<char*> arguments = {path.data()};
  for (char** argument = argv + 1; *argument != nullptr; ++argument) arguments.push_back(*argument);
  arguments.push_back(nullptr);
  execv(path.c_str(), arguments.data());
  const int error = errno;
  return SystemError("run " + path, error);
}

}  // namespace flowtier::cli
