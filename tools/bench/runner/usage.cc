#include "tools/bench/runner/usage.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace flowtier::bench {
namespace {

// The number that follows a word in a file of /proc, after skipping some; or zero.
uint64_t NumberAfter(const std::string& path, const std::string& label, int skip = 0) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != label;) continue;
  uint64_t number = 0;
  for (int i = 0; i <= skip; ++i) file >> number;
  return number;
}

}  // namespace

std::vector<int> AllowedCpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

std::string DescribeMachine() {
  std::ifstream cpus("/proc/cpuinfo");
  std::string line;
  while (std::getline(cpus, line) && !line.starts_with("model name")) continue;
  const std::string model = line.substr(std::min(line.find(':') + 2, line.size()));
  utsname system = {};
  uname(&system);
  return absl::StrCat(AllowedCpus().size(), " processors (", model, "), Linux ", system.release);
}

bool IsEmulated() {
#ifdef __x86_64__
  std::array<unsigned, 4> hypervisor = {};
  __cpuid(0x40000000, hypervisor[0], hypervisor[1], hypervisor[2], hypervisor[3]);
  return std::memcmp(&hypervisor[1], "TCGTCGTCGTCG", 12) == 0;
#else
  return false;
#endif
}

absl::Duration ProcessorTime(const std::vector<pid_t>& processes) {
  absl::Duration total;
  for (const pid_t pid : processes) {
    clockid_t clock = 0;
    timespec time = {};
    if (clock_getcpuclockid(pid, &clock) == 0) clock_gettime(clock, &time);
    total += absl::DurationFromTimespec(time);
  }
  return total;
}

absl::Duration IdleTime() {
  const uint64_t ticks = NumberAfter("/proc/stat", "cpu", 3) + NumberAfter("/proc/stat", "cpu", 4);
  return absl::Seconds(ticks) / sysconf(_SC_CLK_TCK);
}

absl::StatusOr<uint64_t> SnmpCounter(const lab::Namespace& ns, const std::string& protocol,
                                     const std::string& name) {
  // Each protocol has a line of names, and then a line of values.
  std::ifstream file(absl::StrCat("/proc/self/task/", ns.tid(), "/net/snmp"));
  for (std::string heading, line; std::getline(file, heading) && std::getline(file, line);) {
    const std::vector<std::string> names = absl::StrSplit(heading, ' ');
    const std::vector<std::string> values = absl::StrSplit(line, ' ');
    const size_t column = std::ranges::find(names, name) - names.begin();
    uint64_t value = 0;
    if (names[0] == protocol + ":" && column < values.size() &&
        absl::SimpleAtoi(values[column], &value)) {
      return value;
    }
  }
  return absl::InternalError(absl::StrCat("cannot read ", name, " in /proc/net/snmp"));
}

uint64_t ResidentBytes(const std::vector<pid_t>& processes) {
  uint64_t total = 0;
  for (const pid_t pid : processes) {
    total += 1024 * NumberAfter(absl::StrCat("/proc/", pid, "/status"), "VmRSS:");
  }
  return total;
}

uint64_t BpfBytes(const std::vector<pid_t>& processes) {
  uint64_t total = 0;
  std::error_code ignored;
  for (const pid_t pid : processes) {
    for (const auto& file :
         std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/fdinfo"), ignored)) {
      total += NumberAfter(file.path(), "memlock:");
    }
  }
  return total;
}

}  // namespace flowtier::bench
