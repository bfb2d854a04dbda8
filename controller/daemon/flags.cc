#include "controller/daemon/flags.h"

#include <grp.h>
#include <sched.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <fstream>
#include <memory>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "controller/daemon/config_file.h"
#include "proto/version.h"

namespace flowtier {
namespace {

cpu_set_t AllowedCpus() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof(allowed), &allowed);
  return allowed;
}

// Workers see only first packets, so a few are enough.
std::vector<std::optional<int>> DefaultWorkers() {
  const cpu_set_t allowed = AllowedCpus();
  return std::vector<std::optional<int>>(std::clamp(CPU_COUNT(&allowed) / 4, 1, 4));
}

std::vector<std::optional<int>> ParseCpus(const std::vector<std::string>& ranges) {
  const auto fail = [](const auto&... parts) {
    throw CLI::ValidationError("--worker-cpus", absl::StrCat(parts...));
  };
  const cpu_set_t allowed = AllowedCpus();
  std::vector<std::optional<int>> cpus;
  for (const std::string& range : ranges) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    int first = 0;
    int last = 0;
    if (!absl::SimpleAtoi(ends.front(), &first) || !absl::SimpleAtoi(ends.back(), &last) ||
        first > last) {
      fail("'", range, "' is not a CPU or a range such as 2-5");
    }
    for (int cpu = first; cpu <= last; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed))
        fail("CPU ", cpu, " does not exist, or this process may not use it");
      if (std::ranges::count(cpus, cpu) != 0) fail("CPU ", cpu, " is listed twice");
      cpus.emplace_back(cpu);
    }
  }
  if (cpus.size() > FT_MAX_PUNT_QUEUES)
    fail("there can be at most ", FT_MAX_PUNT_QUEUES, " workers");
  return cpus;
}

std::set<TierKind> ParseTiers(const std::vector<std::string>& names) {
  std::set<TierKind> tiers;
  for (const std::string& name : names) {
    const std::optional<TierKind> tier = FindTier(name);
    if (!tier) {
      throw CLI::ValidationError(
          "--tiers", "there is no tier '" + name + "'; there are hw, xdp, tc-bpf, tc and user");
    }
    tiers.insert(*tier);
  }
  return tiers;
}

bool IsHostAndPort(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != std::string::npos && absl::SimpleAtoi(address.substr(colon + 1), &port) &&
         port != 0 && port <= UINT16_MAX;
}

// The HTTP server would take a list, and a missing host for all of the machine's addresses.
void CheckMetricsAddress(const std::string& address) {
  if (IsHostAndPort(address) && address[0] != ':' && !absl::StrContains(address, ',')) return;
  throw CLI::ValidationError("--metrics", "'" + address + "' is not HOST:PORT");
}

std::string ReadPem(const char* flag, const std::string& path) {
  std::ifstream file(path);
  if (!file)
    throw CLI::ValidationError(flag, absl::StrCat("cannot read ", path, ": ", strerror(errno)));
  std::string text(1 << 20, '\0');
  text.resize(file.read(text.data(), text.size()).gcount());
  if (!absl::StrContains(text, "-----BEGIN "))
    throw CLI::ValidationError(flag, path + " is not PEM");
  return text;
}

struct AccessFlags {
  std::string listen = "unix:/run/flowtier/flowtier.sock";
  std::string read_only;
  std::string reader_group;
  bool insecure = false;
  std::string certificate;
  std::string key;
  std::string authority;
  std::vector<std::string> writers;

  void Define(CLI::App& app) {
    app.add_option("--listen", listen, "unix:PATH or HOST:PORT")->capture_default_str();
    CLI::Option* readers =
        app.add_option("--listen-read-only", read_only, "A second address, for looking only");
    app.add_option("--reader-group", reader_group, "Opens a read-only Unix socket to this group")
        ->needs(readers);
    CLI::Option* own =
        app.add_option("--tls-cert", certificate, "The daemon's certificate, for HOST:PORT");
    own->needs(app.add_option("--tls-key", key, "Its private key")->needs(own));
    own->needs(
        app.add_option("--tls-ca", authority, "Who signs clients' certificates")->needs(own));
    app.add_option("--tls-writers", writers,
                   "The clients that may write, by the names in their certificates")
        ->delimiter(',')
        ->needs(own);
    app.add_flag("--insecure", insecure, "Allow HOST:PORT without TLS")->excludes(own);
  }

  Listener ListenerAt(const char* flag, const std::string& address, bool only_reads) const {
    Listener listener = {.address = address, .read_only = only_reads};
    if (absl::StartsWith(address, "unix:")) return listener;
    if (!IsHostAndPort(address)) {
      throw CLI::ValidationError(flag, "'" + address + "' is neither unix:PATH nor HOST:PORT");
    }
    if (insecure) return listener;
    if (certificate.empty()) {
      throw CLI::ValidationError(flag, "whoever reaches " + address +
                                           " could use the switch; give --tls-cert, --tls-key and "
                                           "--tls-ca, or add --insecure to allow that");
    }
    listener.tls = {ReadPem("--tls-cert", certificate),
                    ReadPem("--tls-key", key),
                    ReadPem("--tls-ca", authority),
                    {writers.begin(), writers.end()}};
    return listener;
  }

  void Apply(Flags& flags) const {
    flags.listeners = {ListenerAt("--listen", listen, false)};
    if (!read_only.empty())
      flags.listeners.push_back(ListenerAt("--listen-read-only", read_only, true));
    if (read_only == listen)
      throw CLI::ValidationError("--listen-read-only", "it is the same as --listen");
    if (!certificate.empty() && !flags.listeners.front().tls && !flags.listeners.back().tls) {
      throw CLI::ValidationError("--tls-cert", "TLS is for HOST:PORT, and no address is one");
    }
    if (reader_group.empty()) return;
    const group* found = getgrnam(reader_group.c_str());
    if (found == nullptr)
      throw CLI::ValidationError("--reader-group", "there is no group '" + reader_group + "'");
    flags.reader_group = found->gr_gid;
  }
};

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  AccessFlags access;
  std::string state_directory = "/var/lib/flowtier";
  std::vector<std::string> tiers = {"hw", "xdp", "tc-bpf", "tc"};
  std::vector<std::string> cpus;

  CLI::App app("The flowtier switch, in the network namespace that it starts in.", "flowtierd");
  app.footer(
      "Example:\n  flowtierd --listen unix:/run/lab.sock --state-dir /run/lab --worker-cpus 2-3");
  app.set_version_flag("--version", absl::StrCat("flowtierd ", kVersion));
  app.set_config("--config", "", "A file of `name = value` lines for these options");
  const auto config = std::make_shared<ConfigFile>(app);
  app.config_formatter(config);
  app.failure_message([&](const CLI::App* failed, const CLI::Error& error) {
    return config->PlaceOf(error.what()) + CLI::FailureMessage::simple(failed, error);
  });
  access.Define(app);
  app.add_option("--state-dir", state_directory, "This daemon's own directory")
      ->capture_default_str();
  app.add_option("--tiers", tiers, "The allowed tiers; user is always on")
      ->delimiter(',')
      ->capture_default_str();
  app.add_option("--bpf-flows", flags.dataplane.bpf_flows, "Flows in the BPF table")
      ->check(CLI::Range(1U, BpfMaps::kMaxFlows))
      ->capture_default_str();
  app.add_option("--bpf-masks", flags.dataplane.bpf_masks, "Masks there for each ingress port")
      ->check(CLI::Range(1, int{FT_MAX_MASKS}))
      ->capture_default_str();
  app.add_option("--ahead-flows", flags.dataplane.ahead_flows, "Flows to place ahead of traffic")
      ->check(CLI::Range(0U, BpfMaps::kMaxFlows))
      ->capture_default_str();
  app.add_option("--whole-rules", flags.dataplane.whole_rules,
                 "Rules in a table that is held whole")
      ->check(CLI::Range(0U, static_cast<uint32_t>(kMaxRules)))
      ->capture_default_str();
  app.add_option("--max-connections", flags.dataplane.max_connections, "Connections to track")
      ->check(CLI::Range(1U, 1U << 26))
      ->capture_default_str();
  app.add_flag("--bypass-host-firewall", flags.dataplane.bypass_host_firewall,
               "Let tunnels skip the host's netfilter hooks, though never IPsec");
  const CLI::Option* metrics =
      app.add_option("--metrics", flags.metrics, "Serve Prometheus metrics at HOST:PORT");
  app.add_option("--worker-cpus", cpus, "Run a worker on each of these CPUs, as in 2,4-6")
      ->delimiter(',');
  try {
    app.parse(argc, argv);
    access.Apply(flags);
    if (*metrics) CheckMetricsAddress(flags.metrics);
    flags.dataplane.tiers = ParseTiers(tiers);
    flags.dataplane.worker_cpus = cpus.empty() ? DefaultWorkers() : ParseCpus(cpus);
  } catch (const CLI::ParseError& error) {
    return app.exit(error);
  }
  flags.dataplane.state_directory = state_directory;
  return flags;
}

}  // namespace flowtier
