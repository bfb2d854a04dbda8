// A small blocking client of the flowtier API.
//
//   ASSIGN_OR_RETURN(const Client client, Client::Connect("unix:/run/flowtier/flowtier.sock"));
//   v1::WriteRequest request;
//   request.add_updates()->mutable_upsert()->mutable_port()->set_name("eth1");
//   RETURN_IF_ERROR(client.Write(request).status());
//
// gRPC's headers are slow to compile and stay out of this one; stub.h has the rest of the API.
// Thread-safe, and copies share one connection.

#ifndef FLOWTIER_TOOLS_CLIENT_CLIENT_H_
#define FLOWTIER_TOOLS_CLIENT_CLIENT_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "flowtier/v1/switch.pb.h"

namespace flowtier {

inline constexpr char kDefaultServer[] = "unix:/run/flowtier/flowtier.sock";

// What the daemon said of a failed call: its stable name for the cause, or "", and which update of
// a write was at fault. Both are payloads of the status, and so survive WithContext.
std::string ErrorReason(const absl::Status& status);
std::optional<size_t> ErrorIndex(const absl::Status& status);

// For HOST:PORT. All are the paths of PEM files.
struct ClientTls {
  std::string authority;  // Who signs the daemon's certificate.
  std::string certificate;
  std::string key;
};

class Client {
 public:
  // Takes "unix:PATH", an absolute path, or "HOST:PORT". Does not wait for a daemon to appear.
  static absl::StatusOr<Client> Connect(const std::string& address,
                                        const std::optional<ClientTls>& tls = std::nullopt);

  // For the one client of a short-lived program. Closing the last connection waits some
  // milliseconds for gRPC's threads to end.
  void KeepUntilExit() const;

  absl::StatusOr<v1::GetStatusResponse> GetStatus() const;
  absl::StatusOr<v1::GetCapabilitiesResponse> GetCapabilities() const;

  // One atomic write, of any size.
  absl::StatusOr<v1::WriteResponse> Write(const v1::WriteRequest& request) const;

  // The same with `count` further updates, which `make` fills in as they are sent, so that a
  // million rules are never in memory as messages all at once.
  using UpdateMaker = absl::FunctionRef<void(size_t index, v1::Update& update)>;
  absl::StatusOr<v1::WriteResponse> Write(const v1::WriteRequest& request, size_t count,
                                          UpdateMaker make) const;

  absl::StatusOr<v1::TeardownResponse> Teardown() const;
  absl::StatusOr<v1::FlushResponse> FlushConnections(
      const v1::FlushConnectionsRequest& request = {}) const;
  absl::StatusOr<v1::FlushResponse> FlushStations(
      const v1::FlushStationsRequest& request = {}) const;
  absl::Status SendPacket(const v1::SendPacketRequest& request) const;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) const;

  // Each merges the parts of its list into one reply.
  absl::StatusOr<v1::ListBridgesResponse> ListBridges(
      const v1::ListBridgesRequest& request = {}) const;
  absl::StatusOr<v1::ListPortsResponse> ListPorts(const v1::ListPortsRequest& request = {}) const;
  absl::StatusOr<v1::ListPortsResponse> ListPortsWithoutCounters(
      v1::ListPortsRequest request = {}) const {
    request.set_without_counters(true);
    return ListPorts(request);
  }
  absl::StatusOr<v1::ListRulesResponse> ListRules(const v1::ListRulesRequest& request = {}) const;
  absl::StatusOr<v1::ListResourcesResponse> ListResources(
      const v1::ListResourcesRequest& request = {}) const;
  absl::StatusOr<v1::ListConnectionsResponse> ListConnections(
      const v1::ListConnectionsRequest& request = {}) const;
  absl::StatusOr<v1::ListStationsResponse> ListStations(
      const v1::ListStationsRequest& request = {}) const;
  absl::StatusOr<v1::ListMembershipsResponse> ListMemberships(
      const v1::ListMembershipsRequest& request = {}) const;
  absl::StatusOr<v1::ListTalkersResponse> ListTalkers(const v1::ListTalkersRequest& request) const;
  absl::StatusOr<v1::ListFlowsResponse> ListFlows(const v1::ListFlowsRequest& request = {}) const;

  // Visits rules as they arrive instead. An error from `visit` ends the call and is returned.
  absl::Status ForEachRule(const v1::ListRulesRequest& request,
                           absl::FunctionRef<absl::Status(const v1::RuleState&)> visit) const;

  // Both visit replies until the call fails, or `visit` does.
  absl::Status Watch(const v1::WatchRequest& request,
                     absl::FunctionRef<absl::Status(const v1::WatchResponse&)> visit) const;
  absl::Status Capture(const v1::CaptureRequest& request,
                       absl::FunctionRef<absl::Status(const v1::CaptureResponse&)> visit) const;

  struct Connection;  // Defined in stub.h.
  const Connection& connection() const { return *connection_; }

 private:
  explicit Client(std::shared_ptr<const Connection> connection)
      : connection_(std::move(connection)) {}

  std::shared_ptr<const Connection> connection_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_CLIENT_CLIENT_H_
