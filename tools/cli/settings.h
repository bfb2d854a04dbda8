// The flags that give a bridge's and a port's settings, on the command line and in a host file.

#ifndef FLOWTIER_TOOLS_CLI_SETTINGS_H_
#define FLOWTIER_TOOLS_CLI_SETTINGS_H_

#include <string>
#include <vector>

#include "tools/cli/base/parser.h"
#include "tools/cli/commands/commands.h"

namespace flowtier::cli {

inline void AddLabels(CLI::App& command, std::vector<std::string>& labels) {
  AddName(command, "--label", labels, "Set a label; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
}

inline void AddBridgeFlags(CLI::App& command, BridgeFlags& flags) {
  AddLabels(command, flags.labels);
  command
      .add_option("--mac-ageing", flags.mac_ageing,
                  "How long `normal` keeps an idle address (default: 300)")
      ->type_name("SECONDS")
      ->check(CLI::Range(1U, UINT32_MAX));
  command.add_option("--mac-table-size", flags.mac_table_size, "How many it keeps (default: 8192)")
      ->check(CLI::Range(1U, 1U << 20));
  command
      .add_option("--multicast-snooping", flags.snooping,
                  "Whether `normal` follows IGMP and MLD (default: off)")
      ->check(CLI::IsMember({"off", "on", "strict"}));
}

inline void AddPortFlags(CLI::App& command, PortFlags& flags) {
  command.add_option("--number", flags.number, "What rules call it (default: the lowest free)")
      ->type_name("N|local");
  command.add_option("--hook", flags.hook, "Where its software path begins (default: auto)")
      ->check(CLI::IsMember({"auto", "xdp", "tc"}));
  command.add_option("--fail", flags.fail, "What a miss gets with no daemon (default: drop)")
      ->check(CLI::IsMember({"drop", "host"}));
  command.add_flag_function(
      "--zero-copy,!--no-zero-copy", [&flags](int64_t votes) { flags.zero_copy = votes > 0; },
      "Use zero-copy AF_XDP, which speeds up `user` and slows `xdp` (default: off)");
  command.add_option("--mtu", flags.mtu, "The MTU to give its device")->type_name("BYTES");
  AddName(command, "--mac", flags.mac, "An internal port's address")->type_name("MAC");
  AddName(command, "--peer", flags.peer, "A patch port's other end");
  AddName(command, "--remote", flags.remote, "A tunnel's far end, or each flow's tun_dst")
      ->type_name("IP|flow");
  AddName(command, "--key", flags.key, "A tunnel's key, or each flow's tun_id (default: 0)")
      ->type_name("N|flow");
  AddName(command, "--local", flags.local, "A tunnel's near end")->type_name("IP|any");
  AddName(command, "--dst-port", flags.dst_port, "A tunnel's UDP port")->type_name("N");
  command.add_option("--tag", flags.tag, "For `normal`: the VLAN that is untagged here")
      ->type_name("VLAN|none");
  command
      .add_option("--trunks", flags.trunks, "For `normal`: those that are tagged, as in 10,20-29")
      ->type_name("LIST|all");
  command
      .add_option("--if-absent", flags.if_absent,
                  "What it does without its device (default: refuse)")
      ->check(CLI::IsMember({"refuse", "wait", "delete"}));
  AddName(command, "--members", flags.members, "A bond's devices, as in eth1,eth2")
      ->type_name("LIST");
  command
      .add_option("--bond-mode", flags.bond_mode, "How a bond uses them (default: active-backup)")
      ->check(CLI::IsMember({"active-backup", "lacp", "lacp-fast"}));
  command.add_flag_function(
      "--multicast-router,!--no-multicast-router",
      [&flags](int64_t votes) { flags.multicast_router = votes > 0; },
      "Get every group while the bridge snoops");
  AddName(command, "--police", flags.police, "Drop what it receives beyond this, as in 10mbit")
      ->type_name("RATE|none");
  AddName(command, "--police-burst", flags.police_burst, "As in 2mbit (default: a second's worth)")
      ->type_name("SIZE");
  AddName(command, "--police-packets", flags.police_packets, "The same in packets a second")
      ->type_name("N|none");
  AddName(command, "--police-packets-burst", flags.police_packets_burst, "Its burst, in packets")
      ->type_name("N");
  AddName(command, "--max-rate", flags.max_rate, "Delay what it sends beyond this")
      ->type_name("RATE|none");
  AddName(command, "--queue", flags.queues,
          "As in 1,min=10mbit,max=1gbit,priority=0; repeat it to give them all")
      ->type_name("QUEUE|none")
      ->allow_extra_args(false);
  AddLabels(command, flags.labels);
}

inline void AddNewPortFlags(CLI::App& command, PortFlags& flags) {
  command
      .add_option("--type", flags.type,
                  "The daemon makes an internal port's device, or a bond (default: device)")
      ->check(CLI::IsMember({"device", "internal", "bond", "patch", "vxlan", "geneve", "gre"}));
  AddPortFlags(command, flags);
}

// Takes the words of one setting, as in "--tag=5".
template <typename Flags, void (*kDeclare)(CLI::App&, Flags&)>
absl::Status ParseSetting(std::vector<std::string> words, Flags& flags) {
  CLI::App app;
  app.set_help_flag();
  kDeclare(app, flags);
  const std::string first = words.empty() ? "" : words[0].substr(0, words[0].find('='));
  if (!words.empty() && app.get_option_no_throw(first) == nullptr) {
    std::vector<absl::string_view> known;
    for (const CLI::Option* option : app.get_options()) known.push_back(option->get_lnames()[0]);
    return text::UnknownOption(first.substr(2), known);
  }
  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  return absl::OkStatus();
}

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_SETTINGS_H_
