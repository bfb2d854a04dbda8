// Exchanges: a client and a server on real sockets, which pass one request and its response at a
// time. Each is a thread in a namespace of its own, and both run on the same processor.

#ifndef FLOWTIER_TOOLS_BENCH_RIG_EXCHANGES_H_
#define FLOWTIER_TOOLS_BENCH_RIG_EXCHANGES_H_

#include <netinet/in.h>

#include <cstdint>
#include <memory>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "datapath/base/posix.h"
#include "tests/lab/namespace.h"
#include "tools/bench/plan/scenario.h"

namespace flowtier::bench {

class Exchanges {
 public:
  // Each connection takes the next source port, so none is ever taken for an earlier one.
  static constexpr uint16_t kFirstPort = 1024;
  // An exchange fails if one of its steps takes longer.
  static constexpr absl::Duration kTimeout = absl::Seconds(1);

  struct Run {
    uint64_t completed = 0;
    uint64_t failed = 0;
    std::string first_failure;  // Its step and cause.
    absl::Duration elapsed;     // It includes the time that the failures took.
  };

  // Starts the server on `address`, which `server` must have. `measure` is short-tcp, short-udp or
  // long-tcp. `client` must outlive it.
  static absl::StatusOr<std::unique_ptr<Exchanges>> Start(Measure measure,
                                                          const lab::Namespace& client,
                                                          const lab::Namespace& server,
                                                          const std::string& address, int cpu);

  // Runs the client for `duration`, or until it has opened `most_connections` or used the last
  // source port. While no exchange has completed, it makes three attempts however long they take.
  absl::StatusOr<Run> RunFor(absl::Duration duration, uint32_t most_connections = UINT16_MAX);

 private:
  Exchanges(Measure measure, const lab::Namespace& client, int cpu)
      : measure_(measure), client_(client), cpu_(cpu) {}

  absl::Status Listen(const lab::Namespace& server, const std::string& address);
  void ServeUdp(const std::stop_token& stop) const;
  void ServeTcp(const std::stop_token& stop) const;
  absl::Status Connect();
  absl::Status Exchange();

  const Measure measure_;
  const lab::Namespace& client_;
  const int cpu_;
  sockaddr_in server_address_ = {};
  Descriptor listener_;
  std::jthread server_;  // After `listener_`, so that it ends first.

  // The client's.
  Descriptor connection_;
  uint32_t next_port_ = kFirstPort;
  uint64_t requests_ = 0;
};

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_RIG_EXCHANGES_H_
