#include "tools/cni/plugin.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <linux/if.h>

#include <algorithm>

#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"
#include "tools/client/client.h"
#include "tools/cni/entities.h"
#include "tools/cni/masquerade.h"
#include "tools/cni/network.h"
#include "tools/cni/pending_removals.h"
#include "tools/os/wait.h"

namespace flowtier::cni {
namespace {

std::string Label(const v1::PortState& state, const std::string& key) {
  const auto found = state.port().labels().find(key);
  return found != state.port().labels().end() ? found->second : "";
}

// Discarded if the port has none.
Json StoredResult(const v1::PortState& state) {
  std::string text, part;
  for (int i = 0; !(part = Label(state, absl::StrCat(kResultLabel, i))).empty(); ++i) text += part;
  return Json::parse(text, nullptr, /*allow_exceptions=*/false);
}

struct Container {
  static absl::StatusOr<Container> Open(const std::string& path) {
    Descriptor netns(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat theirs, own;
    if (!netns || fstat(netns.Get(), &theirs) != 0)
      return Error(Code::kEnvironment, SystemError("open CNI_NETNS " + path).message());
    if (stat("/proc/self/ns/net", &own) == 0 && own.st_ino == theirs.st_ino)
      return Error(Code::kEnvironment, "CNI_NETNS is the plugin's own namespace");
    absl::StatusOr<Network> network = Network::OpenIn(netns.Get());
    if (!network.ok())
      return Error(Code::kEnvironment, absl::StrCat("CNI_NETNS: ", network.status().message()));
    return Container{std::move(netns), *std::move(network)};
  }

  Descriptor netns;
  Network network;
};

absl::Status DeleteVeth(Network& host, const std::string& name) {
  const absl::StatusOr<Link> link = host.links().Get(name);
  if (!link.ok()) return absl::OkStatus();
  const absl::Status deleted = host.links().Delete(link->ifindex);
  return host.links().Get(name).ok() ? deleted : absl::OkStatus();  // Its namespace may have gone.
}

class Plugin {
 public:
  Plugin(const Request& request, Client client, Ipam ipam, Network host)
      : request_(request),
        names_(request.network, request.attachment),
        mac_(ContainerMac(request)),
        client_(std::move(client)),
        ipam_(std::move(ipam)),
        host_(std::move(host)) {}

  absl::StatusOr<Json> Add() {
    ASSIGN_OR_RETURN(Container container, Container::Open(request_.netns));
    absl::StatusOr<Json> addresses = Verify(container);
    if (absl::IsUnavailable(addresses.status())) return addresses;
    if (addresses.ok()) return ResultOf(*addresses);

    // An earlier try may have been cut short anywhere.
    RETURN_IF_ERROR(Remove(request_.attachment));
    addresses = Create(container);
    if (addresses.ok()) return ResultOf(*addresses);
    Remove(request_.attachment).IgnoreError();
    return addresses;
  }

  // The veth goes first, since without its port it would lead into the host's stack. The addresses
  // go last, so that they are never another container's too.
  absl::Status Remove(const Attachment& attachment) {
    const Names names(request_.network, attachment);
    RETURN_IF_ERROR(DeleteVeth(host_, names.port));
    RETURN_IF_ERROR(client_.Write(Detach(names)).status());
    return ipam_.Call("DEL", attachment).status();
  }

  absl::Status Check() {
    ASSIGN_OR_RETURN(Container container, Container::Open(request_.netns));
    RETURN_IF_ERROR(Verify(container).status());
    return ipam_.Call("CHECK", request_.attachment).status();
  }

  // It goes on after a failure, and returns the first.
  absl::Status CollectGarbage() {
    std::vector<Attachment> valid;
    // The specification has had both names.
    for (const char* key : {"cni.dev/valid-attachments", "cni.dev/attachments"}) {
      for (const Json& entry : request_.config.value(key, Json()))
        valid.push_back({entry.at("containerID"), entry.at("ifname")});
    }
    ASSIGN_OR_RETURN(const auto ports, Ports({{kNetworkLabel, request_.network}}));
    absl::Status status;
    for (const v1::PortState& port : ports) {
      const Attachment found = {Label(port, kContainerLabel), Label(port, kIfnameLabel)};
      if (std::ranges::count(valid, found) == 0) status.Update(Remove(found));
    }
    status.Update(ipam_.Call("GC").status());
    return status;
  }

  absl::Status Status() {
    const absl::Status daemon = client_.GetCapabilities().status();
    return daemon.ok() ? ipam_.Call("STATUS").status()
                       : Error(Code::kUnavailable, daemon.message());
  }

 private:
  absl::StatusOr<std::vector<v1::PortState>> Ports(
      const std::map<std::string, std::string>& labels) const {
    v1::ListPortsRequest request;
    request.mutable_selector()->set_bridge(request_.bridge);
    request.mutable_selector()->mutable_labels()->insert(labels.begin(), labels.end());
    const absl::StatusOr<v1::ListPortsResponse> reply = client_.ListPortsWithoutCounters(request);
    if (ErrorReason(reply.status()) == "NO_SUCH_BRIDGE") return std::vector<v1::PortState>();
    RETURN_IF_ERROR(reply.status());
    return std::vector(reply->ports().begin(), reply->ports().end());
  }

  absl::StatusOr<v1::PortState> RunningPort() const {
    ASSIGN_OR_RETURN(const auto ports, Ports({{kNetworkLabel, request_.network},
                                              {kContainerLabel, request_.attachment.container},
                                              {kIfnameLabel, request_.attachment.ifname}}));
    if (!ports.empty() && ports[0].status().up()) return ports[0];
    return absl::FailedPreconditionError(absl::StrCat("the container's port ", names_.port,
                                                      ports.empty() ? " is gone" : " is down"));
  }

  // If all is as Create left it, returns what IPAM gave.
  absl::StatusOr<Json> Verify(Container& container) {
    const auto wrong = [](const auto&... why) {
      return absl::FailedPreconditionError(absl::StrCat(why...));
    };
    ASSIGN_OR_RETURN(const v1::PortState port, RunningPort());
    const Json stored = StoredResult(port);
    if (!stored.is_object()) return wrong("the labels of port ", names_.port, " have changed");
    ASSIGN_OR_RETURN(v1::WriteRequest write, Attach(request_, stored, Label(port, kPodLabel)));
    write.set_validate_only(true);
    ASSIGN_OR_RETURN(const v1::WriteResponse changes, client_.Write(write));
    if (changes.added() + changes.changed() + changes.removed() != 0)
      return wrong("the port or rules of ", names_.owner, " have changed");

    const std::string& ifname = request_.attachment.ifname;
    const absl::StatusOr<Link> link = container.network.links().Get(ifname);
    if (!link.ok()) return wrong("the container has no ", ifname);
    if (request_.check_mac && link->mac != mac_)
      return wrong("the container has no ", ifname, " with the address ", text::FormatMac(mac_));
    ASSIGN_OR_RETURN(const auto held, container.network.links().Addresses());
    ASSIGN_OR_RETURN(const Addressing addressing, Addressing::Parse(stored));
    for (const Prefix& prefix : addressing.addresses) {
      if (std::ranges::count(held, std::pair(link->ifindex, prefix.address)) == 0)
        return wrong(ifname, " has lost the address ", prefix.address.Text());
    }
    for (const Prefix& route : addressing.routes) {
      if (!container.network.HasRoute(route))
        return wrong(ifname, " has lost the route to ", route.address.Text(), "/", route.length);
    }
    return stored;
  }

  absl::StatusOr<Json> Create(Container& container) {
    const std::string& ifname = request_.attachment.ifname;
    Network& inside = container.network;
    if (inside.links().Get(ifname).ok())
      return Error(Code::kEnvironment, "CNI_IFNAME: the container has a device " + ifname);
    ASSIGN_OR_RETURN(const Json result, ipam_.Call("ADD", request_.attachment));
    ASSIGN_OR_RETURN(const Addressing addressing, Addressing::Parse(result));
    ASSIGN_OR_RETURN(const v1::WriteRequest write, Attach(request_, result, request_.pod));
    RETURN_IF_ERROR(SetUpBridge(addressing));
    if (request_.masquerade) RETURN_IF_ERROR(Masquerade(request_.network, addressing));

    RETURN_IF_ERROR(host_.AddVeth(names_.port, request_.mtu, ifname, mac_, container.netns.Get()));
    host_.links().Quieten(names_.port);
    ASSIGN_OR_RETURN(const Link outer, host_.links().Get(names_.port));
    ASSIGN_OR_RETURN(const Link inner, inside.links().Get(ifname));
    // The host's end stays down until the daemon has it, or it would lead into the host's stack.
    RETURN_IF_ERROR(inside.links().SetFlags(inner.ifindex, IFF_UP, true));
    RETURN_IF_ERROR(client_.Write(write).status());
    RETURN_IF_ERROR(host_.AwaitRunning(outer.ifindex));
    RETURN_IF_ERROR(inside.AwaitRunning(inner.ifindex));
    RETURN_IF_ERROR(os::WaitUntilOk([&] { return RunningPort().status(); }));
    for (const Prefix& address : addressing.addresses)
      RETURN_IF_ERROR(inside.AddAddress(inner.ifindex, address));
    for (const Prefix& route : addressing.routes)
      RETURN_IF_ERROR(inside.AddRoute(inner.ifindex, route));
    // Where /proc/sys is read-only, the neighbours find out later.
    inside.Announce(inner, container.netns.Get()).IgnoreError();
    return result;
  }

  // What is there already is left alone, whoever has written it. Only the return path is renewed,
  // since it names the gateway's MAC address.
  absl::Status SetUpBridge(const Addressing& addressing) {
    ASSIGN_OR_RETURN(const auto writes, SharedWrites(request_));
    for (const v1::WriteRequest& write : writes) {
      const absl::Status status = client_.Write(write).status();
      if (ErrorReason(status) != "ALREADY_EXISTS") RETURN_IF_ERROR(status);
    }
    if (!request_.is_gateway) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Link gateway, host_.links().Get(request_.bridge));
    RETURN_IF_ERROR(host_.links().SetMtu(gateway.ifindex, request_.mtu));
    RETURN_IF_ERROR(host_.links().SetFlags(gateway.ifindex, IFF_UP, true));
    for (const Prefix& own : addressing.addresses) {
      if (own.gateway)
        RETURN_IF_ERROR(host_.AddAddress(gateway.ifindex, {*own.gateway, own.length}));
    }
    ASSIGN_OR_RETURN(const auto return_path, ReturnPath(request_, addressing, gateway.mac));
    RETURN_IF_ERROR(client_.Write(return_path).status());
    RETURN_IF_ERROR(host_.AwaitRunning(gateway.ifindex));
    return os::WaitUntilOk([&]() -> absl::Status {
      ASSIGN_OR_RETURN(const auto ports, Ports({{kGatewayLabel, request_.bridge}}));
      if (ports.empty() || ports[0].status().up()) return absl::OkStatus();
      return absl::FailedPreconditionError("the gateway's port is down");
    });
  }

  // Adds to what the plugins before this one have given.
  Json ResultOf(const Json& ipam_result) {
    Json result = request_.config.value("prevResult", Json::object());
    result["cniVersion"] = request_.version;
    const MacAddress outer = host_.links().Get(names_.port).value_or(Link()).mac;
    Json& interfaces = result["interfaces"];
    interfaces.push_back({{"name", names_.port}, {"mac", text::FormatMac(outer)}});
    interfaces.push_back({{"name", request_.attachment.ifname},
                          {"mac", text::FormatMac(mac_)},
                          {"sandbox", request_.netns}});
    for (Json address : ipam_result.at("ips")) {
      address["interface"] = interfaces.size() - 1;
      result["ips"].push_back(address);
    }
    for (const Json& route : ipam_result.value("routes", Json())) result["routes"].push_back(route);
    for (const Json* source : {&ipam_result, &request_.config}) {
      if (!source->value("dns", Json()).empty()) result["dns"] = source->at("dns");
    }
    return result;
  }

  const Request& request_;
  const Names names_;
  const MacAddress mac_;
  const Client client_;
  const Ipam ipam_;
  Network host_;
};

// Podman does not try again. The port that is left has no device, so its addresses can be freed.
absl::Status RemoveWithoutDaemon(const Request& request) {
  ASSIGN_OR_RETURN(const Ipam ipam, Ipam::Find(request));
  ASSIGN_OR_RETURN(Network host, Network::Open());
  RETURN_IF_ERROR(PostponeRemoval(request));
  RETURN_IF_ERROR(DeleteVeth(host, Names(request.network, request.attachment).port));
  return ipam.Call("DEL", request.attachment).status();
}

absl::StatusOr<Json> ServeWithDaemon(const Request& request) {
  const absl::StatusOr<Client> client = Client::Connect(request.server);
  if (absl::IsInvalidArgument(client.status()))
    return Error(Code::kConfiguration, client.status().message());
  if (!client.ok()) {
    return request.command == "STATUS" ? Error(Code::kUnavailable, client.status().message())
                                       : client.status();
  }
  client->KeepUntilExit();
  RETURN_IF_ERROR(FinishRemovals(request, *client));
  ASSIGN_OR_RETURN(Ipam ipam, Ipam::Find(request));
  ASSIGN_OR_RETURN(Network host, Network::Open());
  Plugin plugin(request, *client, std::move(ipam), std::move(host));
  if (request.command == "ADD") return plugin.Add();
  RETURN_IF_ERROR(request.command == "DEL"     ? plugin.Remove(request.attachment)
                  : request.command == "CHECK" ? plugin.Check()
                  : request.command == "GC"    ? plugin.CollectGarbage()
                                               : plugin.Status());
  return Json();
}

}  // namespace

absl::StatusOr<Json> Serve(const Request& request) {
  absl::StatusOr<Json> answer = ServeWithDaemon(request);
  if (request.command != "DEL" || !absl::IsUnavailable(answer.status())) return answer;
  RETURN_IF_ERROR(RemoveWithoutDaemon(request));
  return Json();
}

}  // namespace flowtier::cni
