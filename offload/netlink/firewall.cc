#include "offload/netlink/firewall.h"

#include <netinet/in.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>
#include <bpf/bpf.h>

#include <cstring>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "offload/netlink/netlink.h"

namespace flowtier {
namespace {

// Newer than the headers.
constexpr int kNftaDevicePrefix = 2;
constexpr uint32_t kBpfLinkTypeNetfilter = 10;

// No tunnel's device is in a Linux bridge, and its packets are not forwarded.
bool IsOnHostsPath(uint32_t family, uint32_t hook) {
  if (family == NFPROTO_NETDEV) return true;
  const bool ip = family == NFPROTO_IPV4 || family == NFPROTO_IPV6 || family == NFPROTO_INET;
  return ip && hook != NF_INET_FORWARD;
}

HostRule Firewall(uint32_t family, absl::string_view what) {
  return {.reason = absl::StrCat("the host has a firewall on its path (", what,
                                 "), and --bypass-host-firewall is not set"),
          .family = family == NFPROTO_IPV4   ? AF_INET
                    : family == NFPROTO_IPV6 ? AF_INET6
                                             : AF_UNSPEC};
}

// ---- nftables ----------------------------------------------------------------------------------

struct BaseChain {
  uint8_t family;
  std::string table;
  std::string name;
  bool accepts;
  std::vector<std::string> devices;
};

NetlinkMessage NftDump(int type, uint8_t family) {
  return {NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_DUMP, nfgenmsg{.nfgen_family = family}};
}

std::optional<BaseChain> BaseChainOf(const NetlinkReply<nfgenmsg>& reply) {
  const uint8_t family = reply.GetHeader().nfgen_family;
  nlattr* const hook = reply.Find(NFTA_CHAIN_HOOK);
  const uint32_t number = ntohl(ValueOr<uint32_t>(FindNested(hook, NFTA_HOOK_HOOKNUM), 0));
  if (hook == nullptr || !IsOnHostsPath(family, number)) return std::nullopt;
  BaseChain chain = {
      .family = family,
      .table = TextOf(reply.Find(NFTA_CHAIN_TABLE)),
      .name = TextOf(reply.Find(NFTA_CHAIN_NAME)),
      .accepts = ntohl(ValueOr<uint32_t>(reply.Find(NFTA_CHAIN_POLICY), 0)) == NF_ACCEPT};
  if (nlattr* const devices = FindNested(hook, NFTA_HOOK_DEVS)) {
    int left = nla_len(devices);
    for (auto* device = static_cast<nlattr*>(nla_data(devices)); nla_ok(device, left) != 0;
         device = nla_next(device, &left)) {
      chain.devices.push_back(TextOf(device) + (nla_type(device) == kNftaDevicePrefix ? "*" : ""));
    }
  }
  return chain;
}

absl::StatusOr<bool> HasRules(Netlink& netlink, const BaseChain& chain) {
  NetlinkMessage request = NftDump(NFT_MSG_GETRULE, chain.family);
  request.Put(NFTA_RULE_TABLE, chain.table);
  request.Put(NFTA_RULE_CHAIN, chain.name);
  bool any = false;
  RETURN_IF_ERROR(netlink.Request(request, "list nftables rules", [&](nlmsghdr*) { any = true; }));
  return any;
}

// ---- Legacy iptables ---------------------------------------------------------------------------

struct Iptables {
  using Info = ipt_getinfo;
  using Entries = ipt_get_entries;
  using Entry = ipt_entry;
  static constexpr char kNames[] = "/proc/thread-self/net/ip_tables_names";
  static constexpr int kFamily = AF_INET;
  static constexpr int kLevel = IPPROTO_IP;
};

struct Ip6tables {
  using Info = ip6t_getinfo;
  using Entries = ip6t_get_entries;
  using Entry = ip6t_entry;
  static constexpr char kNames[] = "/proc/thread-self/net/ip6_tables_names";
  static constexpr int kFamily = AF_INET6;
  static constexpr int kLevel = IPPROTO_IPV6;
};

static_assert(IPT_SO_GET_INFO == IP6T_SO_GET_INFO && IPT_SO_GET_ENTRIES == IP6T_SO_GET_ENTRIES);
static_assert(AF_INET == NFPROTO_IPV4 && AF_INET6 == NFPROTO_IPV6);

// A hook's chain runs from its entry to its underflow, which is the rule that holds its policy.
template <typename Api>
absl::StatusOr<bool> Filters(const std::string& table) {
  const Descriptor fd(socket(Api::kFamily, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const auto get = [&](int option, void* value, socklen_t size) {
    const bool ok = getsockopt(fd.Get(), Api::kLevel, option, value, &size) == 0;
    return ok ? absl::OkStatus() : SystemError("read a legacy iptables table");
  };
  typename Api::Info info{};
  table.copy(info.name, sizeof(info.name) - 1);
  RETURN_IF_ERROR(get(IPT_SO_GET_INFO, &info, sizeof(info)));
  std::vector<uint32_t> policies;
  for (uint32_t hook = 0; hook < NF_INET_NUMHOOKS; ++hook) {
    if ((info.valid_hooks >> hook & 1) == 0 || !IsOnHostsPath(Api::kFamily, hook)) continue;
    if (info.hook_entry[hook] != info.underflow[hook]) return true;
    policies.push_back(info.underflow[hook]);
  }

  typename Api::Entries header{};
  table.copy(header.name, sizeof(header.name) - 1);
  header.size = info.size;
  std::vector<char> bytes(sizeof(header) + info.size);
  std::memcpy(bytes.data(), &header, sizeof(header));
  RETURN_IF_ERROR(get(IPT_SO_GET_ENTRIES, bytes.data(), bytes.size()));
  for (const uint32_t offset : policies) {
    const size_t at =
        sizeof(header) + offset + sizeof(typename Api::Entry) + sizeof(xt_entry_target);
    int verdict = 0;
    if (at + sizeof(verdict) <= bytes.size()) std::memcpy(&verdict, &bytes[at], sizeof(verdict));
    if (verdict != -NF_ACCEPT - 1) return true;
  }
  return false;
}

// Asking for a table would create it, so it asks only for those that are listed.
template <typename Api>
absl::Status ReadTables(HostRules& rules) {
  std::ifstream names(Api::kNames);
  if (!names && errno != ENOENT) return SystemError("list legacy iptables tables");
  for (std::string table; names >> table;) {
    ASSIGN_OR_RETURN(const bool filters, Filters<Api>(table));
    if (filters) rules.push_back(Firewall(Api::kFamily, "legacy iptables table " + table));
  }
  return absl::OkStatus();
}

// ---- BPF links ---------------------------------------------------------------------------------

absl::StatusOr<std::optional<HostRule>> InspectLink(uint32_t id) {
  // The start of bpf_link_info, as it is for a netfilter link.
  struct {
    uint32_t type, id, program;
    alignas(8) uint32_t family;
    uint32_t hook;
  } info = {};
  uint32_t size = sizeof(info);
  const Descriptor link(bpf_link_get_fd_by_id(id));
  if (!link || bpf_obj_get_info_by_fd(link.Get(), &info, &size) != 0) {
    return SystemError("inspect a BPF link");
  }
  if (info.type != kBpfLinkTypeNetfilter || !IsOnHostsPath(info.family, info.hook)) {
    return std::optional<HostRule>();
  }
  return std::optional(Firewall(info.family, absl::StrCat("BPF netfilter link ", id)));
}

}  // namespace

absl::StatusOr<HostRules> ReadNftables() {
  ASSIGN_OR_RETURN(Netlink netlink, Netlink::Open(NETLINK_NETFILTER));
  std::vector<BaseChain> chains;
  const auto on_chain = [&](nlmsghdr* message) {
    std::optional<BaseChain> chain = BaseChainOf(NetlinkReply<nfgenmsg>(message));
    if (chain) chains.push_back(*std::move(chain));
  };
  RETURN_IF_ERROR(
      netlink.Request(NftDump(NFT_MSG_GETCHAIN, NFPROTO_UNSPEC), "list nftables chains", on_chain));
  HostRules rules;
  for (BaseChain& chain : chains) {
    ASSIGN_OR_RETURN(const bool has_rules, HasRules(netlink, chain));
    if (chain.accepts && !has_rules) continue;
    rules.push_back(Firewall(
        chain.family, absl::StrCat("nftables chain ", chain.name, " of table ", chain.table)));
    rules.back().devices = std::move(chain.devices);
  }
  return rules;
}

absl::StatusOr<HostRules> ReadLegacyIptables() {
  HostRules rules;
  RETURN_IF_ERROR(ReadTables<Iptables>(rules));
  RETURN_IF_ERROR(ReadTables<Ip6tables>(rules));
  return rules;
}

// Each link is opened only once, since holding it delays its owner's detaching.
absl::StatusOr<HostRules> NetfilterLinks::Read() {
  auto before = std::exchange(known_, {});
  HostRules rules;
  for (uint32_t id = 0; bpf_link_get_next_id(id, &id) == 0;) {
    const auto found = before.find(id);
    absl::StatusOr<std::optional<HostRule>> rule =
        found != before.end() ? absl::StatusOr<std::optional<HostRule>>(std::move(found->second))
                              : InspectLink(id);
    // It has just gone, or is still being made.
    if (absl::IsNotFound(rule.status()) || absl::IsUnavailable(rule.status())) continue;
    RETURN_IF_ERROR(rule.status());
    if (*rule) rules.push_back(**rule);
    known_[id] = *std::move(rule);
  }
  if (errno != ENOENT) return SystemError("list BPF links");
  return rules;
}

}  // namespace flowtier
