// flowtier: the command line. No other file of the program includes CLI11, which is slow to
// compile.

#include <unistd.h>

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/types.h"
#include "tools/cli/base/lab_commands.h"
#include "tools/cli/base/parser.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/doctor_command.h"
#include "tools/cli/commands/hops_command.h"
#include "tools/cli/other_programs.h"
#include "tools/cli/settings.h"
#include "tools/client/tls.h"

namespace flowtier::cli {
namespace {

// flowtier-lab takes over as soon as the parser meets `command`. It gets the whole command line, so
// it handles the command's flags, the global ones, --help and every mistake.
void HandOverToLab(CLI::App& command, char** argv) {
  command.preparse_callback([argv](size_t) { _exit(Finish(ExecProgram("flowtier-lab", argv))); });
}

// Declaring every command and flag would take a tenth of a short command's time.
void DeclareIfChosen(CLI::App& command, std::function<void(CLI::App&)> declare) {
  command.preparse_callback([&command, declare = std::move(declare)](size_t) { declare(command); });
}

// Declares the commands, and runs the one that is chosen.
class CommandLine {
 public:
  explicit CommandLine(char** argv) : argv_(argv) {
    app_.footer(
        "Example:\n"
        "  flowtier port add eth1\n"
        "  flowtier port add eth2\n"
        "  flowtier rule add 'in_port=eth1 actions=output:eth2'");

    Command(app_, "status", "Show what each tier is doing", "status --json", ShowStatus);
    DeclareIfChosen(Describe(app_, "bridge", "Add, delete and list bridges", "bridge add br-int"),
                    std::bind_front(&CommandLine::DeclareBridge, this));
    DeclareIfChosen(Describe(app_, "port", "Add, change, delete and list ports", "port add eth1"),
                    std::bind_front(&CommandLine::DeclarePort, this));
    DeclareIfChosen(
        Describe(app_, "rule", "Add, delete, list and load rules", "rule add 'arp actions=flood'"),
        std::bind_front(&CommandLine::DeclareRule, this));
    DeclareResource(ResourceKind::kGroup, "groups",
                    "group add group_id=1,type=select,bucket=output:1,bucket=output:2");
    DeclareResource(ResourceKind::kMeter, "meters",
                    "meter add meter=1,kbps,band=type=drop,rate=10000");
    DeclareResource(ResourceKind::kZone, "the limits and timeouts of connection-tracking zones",
                    "zone add zone=5,limit=10000,udp_replied=60");
    DeclareResource(ResourceKind::kMirror, "port mirrors",
                    "mirror add mirror=1,port=vm1,output=probe");
    DeclareResource(ResourceKind::kExport, "IPFIX and sFlow exports",
                    "export add export=1,ipfix,collector=192.0.2.9,sampling=1000");
    DeclareApply();
    DeclareLearned();
    DeclareFlow();
    DeclareObservers();
    DeclareDiagnostics();
    DeclareState();
    HandOverToLab(DescribeBench(app_), argv);
    Command(app_, "teardown", "Remove all that has been written, and all that is in the kernel",
            "teardown", Teardown);
    HandOverToLab(DescribeDemo(app_), argv);
  }

  int Run(int argc, char** argv) { return parser_.Run(argc, argv); }

 private:
  using Handler = std::function<absl::Status(const Context&)>;

  void DeclareBridge(CLI::App& group) {
    CLI::App& add = Writer(
        group, "add", "Add a bridge", "bridge add br-int --label zone=a",
        [this](const Context& context) { return AddBridge(context, name_, bridge_, may_exist_); });
    AddName(add, "NAME", name_, "The bridge")->required();
    AddBridgeFlags(add, bridge_);
    AddMayExist(add);

    CLI::App& del =
        Writer(group, "del", "Delete a bridge, with all that is in it", "bridge del br-int",
               [this](const Context& context) { return DeleteBridge(context, name_); });
    AddName(del, "NAME", name_, "The bridge")->required();

    Command(group, "list", "List bridges", "bridge list", ListBridges);
  }

  void DeclarePort(CLI::App& group) {
    CLI::App& add = Writer(group, "add", "Make a network device a port, or add one of another type",
                           "port add eth1 --number 1 --hook xdp", [this](const Context& context) {
                             return AddPort(context, name_, port_, may_exist_);
                           });
    AddName(add, "DEVICE", name_, "The device, whose name the port takes")->required();
    AddNewPortFlags(add, port_);
    AddMayExist(add);

    CLI::App& set =
        Writer(group, "set", "Change a port's settings", "port set eth1 --fail host",
               [this](const Context& context) { return SetPort(context, name_, port_); });
    DeclareIfChosen(set, [this](CLI::App& command) {
      AddName(command, "NAME", name_, "The port")->required();
      AddPortFlags(command, port_);
      AddName(command, "--remove-label", port_.removed_labels, "Remove a label; may be repeated")
          ->type_name("KEY")
          ->allow_extra_args(false);
    });

    CLI::App& del = Writer(group, "del", "Delete a port; rules that name it stay", "port del eth1",
                           [this](const Context& context) { return DeletePort(context, name_); });
    AddName(del, "NAME", name_, "The port")->required();

    CLI::App& show = Command(group, "show", "Print all about one port", "port show eth1",
                             [this](const Context& context) { return ShowPort(context, name_); });
    AddName(show, "NAME", name_, "The port")->required();

    Command(group, "list", "List the ports of every bridge, or of --bridge", "port list",
            ListPorts);
  }

  void DeclareRule(CLI::App& group) {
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
    DeclareIfChosen(
        Describe(app_, ResourceName(kind), "Add, delete, list and load " + what, example),
        [=, this](CLI::App& group) { DeclareResourceCommands(group, kind, example); });
  }

  void DeclareResourceCommands(CLI::App& group, ResourceKind kind, const std::string& example) {
    const std::string name = ResourceName(kind);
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

  void DeclareApply() {
    CLI::App& apply =
        Writer(app_, "apply", "Make one owner's bridges, ports and rules what a YAML file says",
               "apply --dry-run /etc/flowtier/host.yaml", [this](const Context& context) {
                 return ApplyHostFile(context, name_, load_.dry_run,
                                      {ParseSetting<BridgeFlags, AddBridgeFlags>,
                                       ParseSetting<PortFlags, AddNewPortFlags>});
               });
    apply.add_option("FILE", name_, "- is standard input")->required();
    apply.add_flag("--dry-run", load_.dry_run, "Show the difference, and change nothing");
  }

  void DeclareLearned() {
    CLI::App& conn =
        Describe(app_, "conn", "List and flush tracked connections", "conn list --zone 5");
    for (CLI::App* command :
         {&Command(
              conn, "list", "List connections, oldest first", "conn list tcp,tp_dst=80",
              [this](const Context& context) { return ListConnections(context, Text(), conn_); }),
          &Command(conn, "flush", "Forget connections, in every tier at once",
                   "conn flush --zone 5 ip,nw_src=10.0.0.1", [this](const Context& context) {
                     return FlushConnections(context, Text(), conn_);
                   })}) {
      command
          ->add_option("MATCH", words_,
                       "The first packet's addresses, protocol and ports; ct_mark, ct_label")
          ->check(Name());
      command->add_option("--zone", conn_.zone, "Only this zone's")->check(Name());
      AddName(*command, "--reply", conn_.reply, "The replies' addresses, protocol and ports")
          ->type_name("MATCH");
    }

    CLI::App& fdb = Describe(
        app_, "fdb", "List and flush the MAC addresses that `normal` has learned", "fdb list");
    Command(fdb, "list", "List those of every bridge, or of --bridge", "fdb list", ListFdb);
    Command(fdb, "flush", "Forget those of every bridge, or of --bridge",
            "--bridge br-int fdb flush", FlushFdb);

    CLI::App& mdb =
        Describe(app_, "mdb", "List the multicast groups that snooping has learned", "mdb list");
    Command(mdb, "list", "List those of every bridge, or of --bridge", "mdb list", ListMemberships);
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
    CLI::App& explain = Command(
        app_, "explain", "Show the rules and the tier that a packet would meet, and why",
        "explain in_port=1,tcp,nw_dst=10.0.0.2,tp_dst=80",
        [this](const Context& context) { return Explain(context, name_, frame_, ct_next_); });
    explain.add_option("PACKET", name_, "Its fields, with in_port")->required();
    explain.add_option("FRAME", frame_, "Its bytes in hex, in place of all fields but in_port");
    AddName(explain, "--ct-next", ct_next_,
            "What the next ct(table=) gives, such as est,rpl; may be repeated")
        ->type_name("STATE")
        ->allow_extra_args(false);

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

    CLI::App& talkers =
        Command(app_, "talkers", "Sample traffic, and list the addresses with the most bytes",
                "talkers --duration 10",
                [this](const Context& context) { return ListTalkers(context, talkers_); });
    talkers.add_option("--duration", talkers_.seconds, "Seconds to sample for")
        ->check(CLI::Range(0.001, 3600.0))
        ->capture_default_str();
    talkers.add_option("--sampling", talkers_.sampling, "One in so many packets")
        ->check(CLI::Range(1U, UINT32_MAX))
        ->capture_default_str();
    talkers.add_option("--limit", talkers_.limit, "Addresses to show")
        ->check(CLI::Range(1U, UINT32_MAX))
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
    parser_.SetAction(hops, [this] {
      return Hops({parser_.server(), [this] { return Connect(); }}, Text(), hops_,
                  parser_.flags().json);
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
    parser_.SetAction(doctor, [this] { return Doctor(Connect(), doctor_, parser_.flags().json); });
    AddName(doctor, "DEVICE", doctor_.names, "Only these devices or ports");
    doctor
        .add_option("--hook", doctor_.hook, "The hook to check for, where a device is no port yet")
        ->check(CLI::IsMember({"auto", "xdp", "tc"}))
        ->capture_default_str();
    doctor.add_flag("--zero-copy", doctor_.zero_copy, "Also check such a device for zero-copy");
  }

  // A command must do this first, since it may start again in another program.
  absl::StatusOr<Client> Connect() const {
    absl::StatusOr<Client> client = parser_.Connect();
    return client.status() == NoTlsError() ? ExecProgram("flowtier-tls", argv_) : std::move(client);
  }

  // A command that talks to the daemon.
  CLI::App& Command(CLI::App& parent, const std::string& name, const std::string& summary,
                    const std::string& example, Handler handler) {
    const auto run = [this, handler = std::move(handler)]() -> absl::Status {
      ASSIGN_OR_RETURN(Client client, Connect());
      client.KeepUntilExit();
      return handler({std::move(client), parser_.flags()});
    };
    return parser_.SetAction(Describe(parent, name, summary, example), run);
  }

  // One that also writes.
  CLI::App& Writer(CLI::App& parent, const std::string& name, const std::string& summary,
                   const std::string& example, Handler handler) {
    CLI::App& command = Command(parent, name, summary, example, std::move(handler));
    command.add_flag("--force", parser_.flags().force,
                     "Override other owners, and take a device that has the host's addresses");
    return command;
  }

  static void AddDuration(CLI::App& command, std::optional<double>& seconds) {
    command.add_option("--duration", seconds, "How long to run (default: until Ctrl-C)")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.001, 1e6));
  }

  void AddMayExist(CLI::App& command) {
    command.add_flag("--may-exist", may_exist_, "If it exists, only apply the settings given");
  }

  // Rule text that was not quoted arrives as several arguments.
  std::string Text() const { return absl::StrJoin(words_, " "); }

  static constexpr char kMatchHelp[] = "Fields, table=, priority=, cookie=VALUE/MASK, out_port=";

  char** argv_;
  Parser parser_{"Controls flowtierd, a virtual switch that runs each flow in its fastest tier."};
  CLI::App& app_ = parser_.app();

  // Only one command runs, so they share these.
  std::string name_;
  std::vector<std::string> words_;
  bool may_exist_ = false;
  BridgeFlags bridge_;
  PortFlags port_;
  ConnectionFlags conn_;
  DeleteFlags delete_;
  LoadFlags load_;
  std::string tier_;
  uint32_t limit_ = 0;
  std::optional<std::string> frame_;
  std::vector<std::string> ct_next_;
  TopFlags top_;
  TalkersFlags talkers_;
  WatchFlags watch_;
  HopsFlags hops_;
  CaptureFlags capture_;
  doctor::DeviceQuestion doctor_;
};

}  // namespace
}  // namespace flowtier::cli

int main(int argc, char** argv) {
  std::exit(flowtier::cli::CommandLine(argv).Run(argc, argv));  // It need not be taken apart first.
}
