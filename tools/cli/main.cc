// flowtier: the command line. This is the only file that knows CLI11, which is slow to compile.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/types.h"
#include "datapath/text/words.h"
#include "proto/version.h"
#include "tools/cli/bench_command.h"
#include "tools/cli/commands.h"
#include "tools/cli/doctor_command.h"
#include "tools/cli/hops_command.h"
#include "tools/demo/demo.h"

namespace flowtier::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kBadUsage = 2;
constexpr int kInterrupted = 130;  // As a shell reports Ctrl-C.

// An empty name is more likely an unset shell variable than a wish for the default.
CLI::Validator Name() {
  return {[](const std::string& name) {
            return name.empty() ? "it is empty" : IsUtf8(name) ? "" : "it is not UTF-8";
          },
          ""};
}

// Declares the commands, and runs the one that is chosen.
class CommandLine {
 public:
  CommandLine() {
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
    app_.footer(
        "Example:\n"
        "  flowtier port add eth1\n"
        "  flowtier port add eth2\n"
        "  flowtier rule add 'in_port=eth1 actions=output:eth2'");

    Command(app_, "status", "Show what each tier is doing", "status --json", ShowStatus);
    DeclareBridge();
    DeclarePort();
    DeclareRule();
    DeclareResource(ResourceKind::kGroup, "groups",
                    "group add group_id=1,type=select,bucket=output:1,bucket=output:2");
    DeclareResource(ResourceKind::kMeter, "meters",
                    "meter add meter=1,kbps,band=type=drop,rate=10000");
    DeclareResource(ResourceKind::kZone, "the limits and timeouts of connection-tracking zones",
                    "zone add zone=5,limit=10000,udp_replied=60");
    DeclareLearned();
    DeclareFlow();
    DeclareObservers();
    DeclareDiagnostics();
    DeclareState();
    DeclareBench();
    Command(app_, "teardown", "Remove all that has been written, and all that is in the kernel",
            "teardown", Teardown);
    Describe(app_, "demo", "Run a switch and real traffic in private namespaces (needs root)",
             "demo")
        .callback([this] { chosen_ = [this] { return RunDemo(demo_); }; })
        ->add_option("--simulated-nic", demo_.simulated_nic,
                     "Show all five tiers, borrowing two ports of the test VM's NIC and the far "
                     "ends of their wires")
        ->type_name("PORT,FAR,PORT,FAR")
        ->delimiter(',')
        ->check(Name());
  }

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
    absl::Status status = chosen_();
    // A list cut short by a full disk must not pass for a backup.
    status.Update(FlushOutput());
    if (status.ok()) return 0;
    for (absl::string_view line : absl::StrSplit(status.message(), '\n')) PrintDiagnostic(line);
    return absl::IsCancelled(status) ? kInterrupted : kFailed;
  }

 private:
  using Handler = std::function<absl::Status(const Context&)>;

  void DeclareBridge() {
    CLI::App& group = Describe(app_, "bridge", "Add, delete and list bridges", "bridge add br-int");

    CLI::App& add = Writer(
        group, "add", "Add a bridge", "bridge add br-int --label zone=a",
        [this](const Context& context) { return AddBridge(context, name_, bridge_, may_exist_); });
    AddName(add, "NAME", name_, "The bridge")->required();
    AddLabels(add, bridge_.labels);
    add.add_option("--mac-ageing", bridge_.mac_ageing,
                   "How long `normal` keeps an idle address (default: 300)")
        ->type_name("SECONDS")
        ->check(CLI::Range(1U, UINT32_MAX));
    add.add_option("--mac-table-size", bridge_.mac_table_size, "How many it keeps (default: 8192)")
        ->check(CLI::Range(1U, 1U << 20));
    AddMayExist(add);

    CLI::App& del =
        Writer(group, "del", "Delete a bridge, with all that is in it", "bridge del br-int",
               [this](const Context& context) { return DeleteBridge(context, name_); });
    AddName(del, "NAME", name_, "The bridge")->required();

    Command(group, "list", "List bridges", "bridge list", ListBridges);
  }

  void DeclarePort() {
    CLI::App& group = Describe(app_, "port", "Add, change, delete and list ports", "port add eth1");

    CLI::App& add = Writer(
        group, "add", "Make a network device a port, or add an internal or patch port",
        "port add eth1 --number 1 --hook xdp",
        [this](const Context& context) { return AddPort(context, name_, port_, may_exist_); });
    AddName(add, "DEVICE", name_, "The device, whose name the port takes")->required();
    add.add_option("--type", port_.type,
                   "The daemon makes an internal port's device (default: device)")
        ->check(CLI::IsMember({"device", "internal", "patch", "vxlan", "geneve", "gre"}));
    AddPortFlags(add);
    AddMayExist(add);

    CLI::App& set =
        Writer(group, "set", "Change a port's settings", "port set eth1 --fail host",
               [this](const Context& context) { return SetPort(context, name_, port_); });
    AddName(set, "NAME", name_, "The port")->required();
    AddPortFlags(set);
    AddName(set, "--remove-label", port_.removed_labels, "Remove a label; may be repeated")
        ->type_name("KEY")
        ->allow_extra_args(false);

    CLI::App& del = Writer(group, "del", "Delete a port; rules that name it stay", "port del eth1",
                           [this](const Context& context) { return DeletePort(context, name_); });
    AddName(del, "NAME", name_, "The port")->required();

    Command(group, "list", "List the ports of every bridge, or of --bridge", "port list",
            ListPorts);
  }

  void DeclareRule() {
    CLI::App& group =
        Describe(app_, "rule", "Add, delete, list and load rules", "rule add 'arp actions=flood'");

    Writer(group, "add", "Add a rule, or replace the one with its table, priority and match",
           "rule add 'priority=100,tcp,nw_dst=10.0.0.0/24,tp_dst=80 actions=output:eth2'",
           [this](const Context& context) { return AddRule(context, Text()); })
        .add_option("RULE", words_, "In Open vSwitch's syntax")
        ->required();

    CLI::App& del =
        Writer(group, "del", "Delete the owner's rules whose match is MATCH or narrower",
               "rule del --strict 'priority=100,tcp,tp_dst=80'",
               [this](const Context& context) { return DeleteRules(context, Text(), delete_); });
    CLI::Option* match = del.add_option("MATCH", words_, kMatchHelp);
    CLI::Option* strict =
        del.add_flag("--strict", delete_.strict, "Only exactly this match and priority");
    del.add_flag("--all", delete_.all, "All of the owner's rules in the bridge")
        ->excludes(match, strict);

    Command(group, "list", "List a bridge's rules, in a form that loads", "rule list table=0,tcp",
            [this](const Context& context) { return ListRules(context, Text()); })
        .add_option("MATCH", words_, kMatchHelp);

    CLI::App& load = Writer(group, "load", "Write a file of rules: all of them, or none",
                            "rule load --replace rules.txt", [this](const Context& context) {
                              return LoadRules(context, name_, load_);
                            });
    load.add_option("FILE", name_, "One rule a line; - is standard input")->required();
    load.add_flag("--replace", load_.replace, "Also delete the owner's other rules in the bridge");
    load.add_flag("--dry-run", load_.dry_run,
                  "Check the file and count the changes, but make none");
  }

  void DeclareResource(ResourceKind kind, const std::string& what, const std::string& example) {
    const std::string name = ResourceName(kind);
    CLI::App& group = Describe(app_, name, "Add, delete, list and load " + what, example);
    Writer(group, "add", "Add one, or replace the one with its number", example,
           [this, kind](const Context& context) { return AddResource(context, kind, Text()); })
        .add_option("TEXT", words_, "As in the example")
        ->required();

    CLI::App& del =
        Writer(group, "del", "Delete one", name + " del 1", [this, kind](const Context& context) {
          return DeleteResources(context, kind, name_, delete_.all);
        });
    CLI::Option* number = del.add_option("NUMBER", name_, "Which");
    del.add_flag("--all", delete_.all, "All of the owner's")->excludes(number);

    Command(group, "list", "List them, in a form that loads", name + " list",
            [kind](const Context& context) { return ListResources(context, kind); });

    CLI::App& load =
        Writer(group, "load", "Write a file of them: all, or none",
               name + " load --replace " + name + "s.txt", [this, kind](const Context& context) {
                 return LoadResources(context, kind, name_, load_);
               });
    load.add_option("FILE", name_, "One a line; - is standard input")->required();
    load.add_flag("--replace", load_.replace, "Also delete the owner's others");
    load.add_flag("--dry-run", load_.dry_run,
                  "Check the file and count the changes, but make none");
  }

  void DeclareLearned() {
    CLI::App& conn =
        Describe(app_, "conn", "List and flush tracked connections", "conn list --zone 5");
    for (CLI::App* command :
         {&Command(
              conn, "list", "List connections, oldest first", "conn list tcp,tp_dst=80",
              [this](const Context& context) { return ListConnections(context, zone_, Text()); }),
          &Command(conn, "flush", "Forget connections, in every tier at once",
                   "conn flush --zone 5 ip,nw_src=10.0.0.1", [this](const Context& context) {
                     return FlushConnections(context, zone_, Text());
                   })}) {
      command
          ->add_option("MATCH", words_,
                       "The first packet's addresses, protocol and ports; ct_mark, ct_label")
          ->check(Name());
      command->add_option("--zone", zone_, "Only this zone's")->check(Name());
    }

    CLI::App& fdb = Describe(
        app_, "fdb", "List and flush the MAC addresses that `normal` has learned", "fdb list");
    Command(fdb, "list", "List those of every bridge, or of --bridge", "fdb list", ListStations);
    Command(fdb, "flush", "Forget those of every bridge, or of --bridge",
            "--bridge br-int fdb flush", FlushStations);
  }

  void DeclareFlow() {
    CLI::App& group = Describe(app_, "flow", "List cached flows", "flow list");
    CLI::App& list =
        Command(group, "list", "List flows, busiest first, with why no faster tier runs them",
                "flow list --tier user --limit 10",
                [this](const Context& context) { return ListFlows(context, tier_, limit_); });
    std::vector<std::string> tiers;
    for (const TierKind tier : kAllTiers) tiers.emplace_back(TierName(tier));
    list.add_option("--tier", tier_, "Only this tier's")->check(CLI::IsMember(tiers));
    list.add_option("--limit", limit_, "Only this many");
  }

  void DeclareState() {
    CLI::App& group =
        Describe(app_, "state", "Export and import everything, as text", "state export");
    Command(group, "export", "Print all that every owner has written", "state export > backup.txt",
            ExportState);
    CLI::App& import = Writer(
        group, "import", "Replace everything with what a file has, atomically",
        "state import backup.txt",
        [this](const Context& context) { return ImportState(context, name_, load_.dry_run); });
    import.add_option("FILE", name_, "From `state export`; - is standard input")->required();
    import.add_flag("--dry-run", load_.dry_run,
                    "Check the file and count the changes, but make none");
  }

  void DeclareObservers() {
    CLI::App& explain =
        Command(app_, "explain", "Show the rules and the tier that a packet would meet, and why",
                "explain in_port=1,tcp,nw_dst=10.0.0.2,tp_dst=80",
                [this](const Context& context) { return Explain(context, name_, frame_); });
    explain.add_option("PACKET", name_, "Its fields, with in_port")->required();
    explain.add_option("FRAME", frame_, "Its bytes in hex, in place of all fields but in_port");

    CLI::App& top = Command(app_, "top", "Show tiers, drops and the heaviest flows, live", "top",
                            [this](const Context& context) { return Top(context, top_); });
    top.add_option("--interval", top_.interval, "Seconds between screens")
        ->check(CLI::Range(0.1, 3600.0))
        ->capture_default_str();
    top.add_option("--count", top_.count, "End after this many screens")
        ->check(CLI::PositiveNumber);
    top.add_option("--limit", top_.flows, "Flows to show")
        ->check(CLI::Range(1, 1000))
        ->capture_default_str();

    CLI::App& watch = Command(app_, "watch", "Print each change to ports, rules and placement",
                              "watch --no-flows",
                              [this](const Context& context) { return Watch(context, watch_); });
    watch.add_flag("--snapshot", watch_.snapshot, "First print all that there is now");
    watch.add_flag("!--no-flows", watch_.flows, "Leave out flows' moves");
  }

  void DeclareDiagnostics() {
    CLI::App& hops = Describe(app_, "hops", "Follow packets through the kernel, and time each hop",
                              "hops icmp,nw_dst=10.0.0.2 --duration 10");
    hops.callback([this] {
      chosen_ = [this] {
        return Hops({server_, [this] { return Connect(); }}, Text(), hops_, flags_.json);
      };
    });
    hops.add_option("MATCH", words_, "IP, TCP, UDP and ICMP fields")->required();
    AddDuration(hops, hops_.duration);
    hops.add_option("--journeys", hops_.journeys, "How many to show; all count in the summary")
        ->capture_default_str();

    CLI::App& capture = Command(
        app_, "capture", "Write a port's frames to a file, from whichever tier runs them",
        "capture eth1 tcp,tp_dst=80 -w - | tcpdump -nr -",
        [this](const Context& context) { return Capture(context, name_, Text(), capture_); });
    AddName(capture, "PORT", name_, "The port")->required();
    capture.add_option("MATCH", words_, "Only frames with these headers");
    AddName(capture, "-w,--write", capture_.path, "In pcap format; - is standard output")
        ->type_name("FILE")
        ->required();
    capture.add_option("--direction", capture_.direction, "What the port receives, or sends")
        ->check(CLI::IsMember({"in", "out", "both"}))
        ->capture_default_str();
    capture.add_option("-s,--snap-length", capture_.snap_length, "Keep only so much of each")
        ->type_name("BYTES");
    capture.add_option("-c,--count", capture_.count, "End after this many frames")
        ->check(CLI::PositiveNumber);
    AddDuration(capture, capture_.duration);

    CLI::App& doctor =
        Describe(app_, "doctor", "Check the kernel and devices, and say how to mend each problem",
                 "doctor eth1 eth2 --hook xdp");
    doctor.callback(
        [this] { chosen_ = [this] { return Doctor(Connect(), doctor_, flags_.json); }; });
    AddName(doctor, "DEVICE", doctor_.names, "Only these devices or ports");
    doctor
        .add_option("--hook", doctor_.hook, "The hook to check for, where a device is no port yet")
        ->check(CLI::IsMember({"auto", "xdp", "tc"}))
        ->capture_default_str();
    doctor.add_flag("--zero-copy", doctor_.zero_copy, "Also check such a device for zero-copy");
  }

  void DeclareBench() {
    CLI::App& command = Describe(
        app_, "bench", "Compare flowtier with other switches, in private namespaces (needs root)",
        "bench --topology pvp --flows 1000,100000 --report out");
    command.callback([this] { chosen_ = [this] { return Bench(bench_, flags_.json); }; });
    const auto list = [&](const char* flag, auto& values, const char* help) {
      return command.add_option(flag, values, help)->delimiter(',');
    };
    const auto words = [&]<typename Enum>(const char* flag, std::vector<Enum>& values,
                                          const char* help) {
      const auto names = NamesOf(Enum{});
      const auto take = [&values, names](const std::vector<std::string>& given) {
        for (const std::string& word : given) {
          values.push_back(static_cast<Enum>(std::ranges::find(names, word) - names.begin()));
        }
      };
      command.add_option_function<std::vector<std::string>>(flag, take, help)
          ->delimiter(',')
          ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
    };
    bench::Sweep& sweep = bench_.sweep;
    words("--measure", sweep.measures, "What to measure (default: rate)");
    words("--topology", sweep.topologies, "The frames' way (default: port)");
    list("--flows", sweep.flows, "With one rule each (default: 1000)")
        ->check(CLI::Range(1, 1'000'000));
    words("--layer", sweep.layers, "What tells the flows apart (default: l3)");
    list("--size", sweep.frame_bytes, "Bytes of a frame (default: 64)")
        ->check(CLI::Range(64, 1514));
    words("--traffic", sweep.traffic, "How packets fall on the flows (default: uniform)");
    words("--action", sweep.actions, "What the last hop does (default: forward)");
    list("--tap-offloads", sweep.tap_offloads, "For pvp (default: off)")->type_name("on|off");
    list("--offered", sweep.offered, "Packets a second, for latency and cpu")
        ->check(CLI::Range(1, 100'000'000));
    list("--classbench", sweep.classbench, "Take the rules from these files")
        ->check(CLI::ExistingFile);
    list("--queues", sweep.queues, "Receive queues of each port (default: the cores)")
        ->check(CLI::Range(1, 64));
    list("--cores", sweep.cores, "Processors for each subject (default: 1)")
        ->check(CLI::Range(1, 64));
    std::vector<std::string> subjects;
    for (const bench::SubjectKind& kind : bench::SubjectKinds()) subjects.emplace_back(kind.name);
    list("--subjects", sweep.subjects, "The first is the baseline")->check(CLI::IsMember(subjects));

    list("--devices", bench_.run.devices, "Use these, with a generator of your own")
        ->type_name("IN,OUT[,GUEST]");
    command.add_option("--rounds", bench_.run.rounds, "Measurements of each subject")
        ->check(CLI::Range(1, 1000))
        ->capture_default_str();
    command.add_option("--seconds", bench_.run.seconds, "The length of each")
        ->check(CLI::Range(0.01, 60.0))
        ->capture_default_str();
    command.add_option("--report", bench_.report, "Write JSON, CSV, plots and a web page here")
        ->type_name("DIRECTORY");
  }

  static CLI::App& Describe(CLI::App& parent, const std::string& name, const std::string& summary,
                            const std::string& example) {
    return *parent.add_subcommand(name, summary)
                ->footer(absl::StrCat("Example:\n  flowtier ", example,
                                      "\n\nSee 'flowtier --help' for the global flags."));
  }

  absl::StatusOr<Client> Connect() const {
    return Client::Connect(server_, tls_.authority.empty() ? std::nullopt : std::optional(tls_));
  }

  // A command that talks to the daemon.
  CLI::App& Command(CLI::App& parent, const std::string& name, const std::string& summary,
                    const std::string& example, Handler handler) {
    const auto run = [this, handler = std::move(handler)]() -> absl::Status {
      ASSIGN_OR_RETURN(Client client, Connect());
      return handler({std::move(client), flags_});
    };
    return *Describe(parent, name, summary, example).callback([this, run] { chosen_ = run; });
  }

  // One that also writes.
  CLI::App& Writer(CLI::App& parent, const std::string& name, const std::string& summary,
                   const std::string& example, Handler handler) {
    CLI::App& command = Command(parent, name, summary, example, std::move(handler));
    command.add_flag("--force", flags_.force,
                     "Override other owners, and take a device that has the host's addresses");
    return command;
  }

  static CLI::Option* AddName(CLI::App& command, const char* flag, auto& target, const char* help) {
    return command.add_option(flag, target, help)->type_name("NAME")->check(Name());
  }

  static void AddLabels(CLI::App& command, std::vector<std::string>& labels) {
    AddName(command, "--label", labels, "Set a label; may be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  static void AddDuration(CLI::App& command, std::optional<double>& seconds) {
    command.add_option("--duration", seconds, "How long to run (default: until Ctrl-C)")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 1e6));
  }

  void AddMayExist(CLI::App& command) {
    command.add_flag("--may-exist", may_exist_, "If it exists, only apply the settings given");
  }

  void AddPortFlags(CLI::App& command) {
    command.add_option("--number", port_.number, "What rules call it (default: the lowest free)")
        ->type_name("N|local");
    command.add_option("--hook", port_.hook, "Where its software path begins (default: auto)")
        ->check(CLI::IsMember({"auto", "xdp", "tc"}));
    command.add_option("--fail", port_.fail, "What a miss gets with no daemon (default: drop)")
        ->check(CLI::IsMember({"drop", "host"}));
    command.add_flag_function(
        "--zero-copy,!--no-zero-copy", [this](int64_t votes) { port_.zero_copy = votes > 0; },
        "Use zero-copy AF_XDP, which speeds up `user` and slows `xdp` (default: off)");
    AddName(command, "--peer", port_.peer, "A patch port's other end");
    AddName(command, "--remote", port_.remote, "A tunnel's far end, or each flow's tun_dst")
        ->type_name("IP|flow");
    AddName(command, "--key", port_.key, "A tunnel's key, or each flow's tun_id (default: 0)")
        ->type_name("N|flow");
    AddName(command, "--local", port_.local, "A tunnel's near end")->type_name("IP|any");
    AddName(command, "--dst-port", port_.dst_port, "A tunnel's UDP port")->type_name("N");
    command.add_option("--tag", port_.tag, "For `normal`: the VLAN that is untagged here")
        ->type_name("VLAN|none");
    command
        .add_option("--trunks", port_.trunks, "For `normal`: those that are tagged, as in 10,20-29")
        ->type_name("LIST|all");
    AddLabels(command, port_.labels);
  }

  // Rule text that was not quoted arrives as several arguments.
  std::string Text() const { return absl::StrJoin(words_, " "); }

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

  static constexpr char kMatchHelp[] = "Fields, table=, priority=, cookie=VALUE/MASK, out_port=";

  CLI::App app_{"Controls flowtierd, a virtual switch that runs each flow in its fastest tier.",
                "flowtier"};
  std::function<absl::Status()> chosen_;

  // Only one command runs, so they share these.
  std::string server_ = kDefaultServer;
  ClientTls tls_;
  GlobalFlags flags_;
  std::string name_;
  std::vector<std::string> words_;
  bool may_exist_ = false;
  BridgeFlags bridge_;
  PortFlags port_;
  std::optional<uint16_t> zone_;
  DeleteFlags delete_;
  LoadFlags load_;
  std::string tier_;
  uint32_t limit_ = 0;
  std::optional<std::string> frame_;
  TopFlags top_;
  WatchFlags watch_;
  HopsFlags hops_;
  CaptureFlags capture_;
  doctor::DeviceQuestion doctor_;
  DemoOptions demo_;
  BenchFlags bench_;
};

}  // namespace
}  // namespace flowtier::cli

int main(int argc, char** argv) { return flowtier::cli::CommandLine().Run(argc, argv); }
