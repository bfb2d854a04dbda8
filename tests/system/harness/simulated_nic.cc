#include "tests/system/harness/simulated_nic.h"

#include <filesystem>

#include "tests/system/harness/must.h"
#include "tools/os/posix.h"

namespace flowtier {
namespace {

constexpr const char* kParameters = "/sys/module/flowtier_simnic/parameters/";

}  // namespace

bool HasSimulatedNic() { return std::filesystem::exists(kParameters); }

void ResetNic(const lab::Namespace& ns) {
  Must(ns.Output(
      {"sh", "-c", "rmmod flowtier_simnic && modprobe flowtier_simnic ports=4 rules=1024"}));
}

void SetNic(const std::string& parameter, const std::string& value) {
  Must(os::WriteFile(kParameters + parameter, value));
}

uint64_t GetNic(const std::string& parameter) {
  return std::stoull(Must(os::ReadFile(kParameters + parameter)));
}

}  // namespace flowtier
