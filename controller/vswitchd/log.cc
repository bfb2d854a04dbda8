#include "controller/vswitchd/log.h"

#include <fcntl.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "spdlog/sinks/base_sink.h"
#include "spdlog/sinks/syslog_sink.h"
#include "spdlog/spdlog.h"

namespace flowtier::vswitchd {
namespace {

// By spdlog's levels.
constexpr std::array<absl::string_view, spdlog::level::n_levels> kLevelNames = {
    "", "DBG", "INFO", "WARN", "ERR", "EMER", "OFF"};

class DescriptorSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  void Set(Descriptor output) {
    const MutexLock lock(lock_);
    output_ = std::move(output);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const MutexLock lock(lock_);
    const std::string line =
        absl::StrFormat("%s|%05d|flowtier|%s|%s\n",
                        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::FromChrono(message.time),
                                         absl::UTCTimeZone()),
                        ++lines_, kLevelNames.at(message.level),
                        absl::string_view(message.payload.data(), message.payload.size()));
    std::ignore = write(output_ ? output_.Get() : STDERR_FILENO, line.data(), line.size());
  }
  void flush_() override {}

  Mutex lock_;
  Descriptor output_ ABSL_GUARDED_BY(lock_);  // Without one, standard error.
  uint64_t lines_ ABSL_GUARDED_BY(lock_) = 0;
};

struct Log {
  static Log& Get() {
    static Log* const log = new Log;
    return *log;
  }

  Log() {
    console->set_level(spdlog::level::warn);
    syslog->set_level(spdlog::level::err);
    file->set_level(spdlog::level::info);
  }

  std::shared_ptr<DescriptorSink> console = std::make_shared<DescriptorSink>();
  spdlog::sink_ptr syslog =
      std::make_shared<spdlog::sinks::syslog_sink_mt>("ovs-vswitchd", 0, LOG_DAEMON, false);
  std::shared_ptr<DescriptorSink> file = std::make_shared<DescriptorSink>();
  std::filesystem::path path;
};

}  // namespace

absl::Status OpenLog(const std::filesystem::path& file) {
  Log& log = Log::Get();
  log.path = file;
  std::vector<spdlog::sink_ptr> sinks = {log.console, log.syslog};
  if (!file.empty()) sinks.push_back(log.file);
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>("flowtier", sinks.begin(), sinks.end()));
  spdlog::set_level(spdlog::level::debug);
  return file.empty() ? absl::OkStatus() : ReopenLog();
}

absl::Status ReopenLog() {
  Log& log = Log::Get();
  if (log.path.empty()) return absl::FailedPreconditionError("there is no log file");
  Descriptor file(open(log.path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640));
  if (!file) return SystemError("open the log " + log.path.string());
  log.file->Set(std::move(file));
  return absl::OkStatus();
}

absl::Status SetLogLevel(absl::string_view setting) {
  Log& log = Log::Get();
  const std::map<std::string, spdlog::sink_ptr> destinations = {
      {"CONSOLE", log.console}, {"SYSLOG", log.syslog}, {"FILE", log.file}};
  std::optional<std::string> destination;
  auto level = spdlog::level::debug;
  bool is_for_another = false;
  const std::string upper = absl::AsciiStrToUpper(setting);
  for (const absl::string_view word :
       absl::StrSplit(upper, absl::ByAnyChar(" ,:"), absl::SkipEmpty())) {
    if (word == "PATTERN" || word == "FACILITY")
      return absl::InvalidArgumentError("the log's pattern and facility cannot be set");
    if (const auto* name = std::ranges::find(kLevelNames, word); name != kLevelNames.end()) {
      level = static_cast<spdlog::level::level_enum>(name - kLevelNames.begin());
    } else if (destinations.contains(std::string(word))) {
      destination = std::string(word);
    } else {
      is_for_another |= word != "ANY" && word != "FLOWTIER";
    }
  }
  for (const auto& [name, sink] : destinations) {
    if (!is_for_another && destination.value_or(name) == name) sink->set_level(level);
  }
  return absl::OkStatus();
}

std::string ListLogLevels() {
  const Log& log = Log::Get();
  return absl::StrFormat(
      "                 console    syslog    file\n                 -------    ------    "
      "------\nflowtier          %4s       %4s       %4s\n",
      kLevelNames.at(log.console->level()), kLevelNames.at(log.syslog->level()),
      kLevelNames.at(log.file->level()));
}

}  // namespace flowtier::vswitchd
