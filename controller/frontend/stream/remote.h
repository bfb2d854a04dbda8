// Remote: the connections of one endpoint. It connects again and again, or accepts all who come.
// Each connection has a thread of its own, so that a slow peer delays no other. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_STREAM_REMOTE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_STREAM_REMOTE_H_

#include <functional>
#include <memory>
#include <string>
#include <thread>

#include "controller/frontend/stream/endpoint.h"
#include "controller/frontend/stream/stream.h"
#include "datapath/base/mutex.h"

namespace flowtier {

class Remote {
 public:
  static constexpr size_t kMostConnections = 256;

  struct Options {
    Endpoint endpoint;
    TlsFiles tls;
    absl::Duration longest_backoff = absl::Seconds(8);
  };

  // Returns why the connection has ended. Cancelled is an ordinary end, which is not logged.
  using Serve = std::function<absl::Status(Stream&)>;

  // Fails if it is to listen, and cannot.
  static absl::StatusOr<std::unique_ptr<Remote>> Start(Options options, Serve serve);
  // Ends the connections, and waits for their threads.
  ~Remote();

  // Why the last connection, or attempt at one, has ended. Empty if none has.
  std::string LastError() const;

 private:
  Remote(Options options, Serve serve) : options_(std::move(options)), serve_(std::move(serve)) {}

  absl::Status Listen();
  void Accept();
  void Dial();
  absl::StatusOr<Descriptor> Connect() const;
  void Run(Descriptor socket);
  void Report(const absl::Status& status);

  const Options options_;
  const Serve serve_;
  Descriptor listener_;
  Doorbell stop_;
  std::thread thread_;
  mutable Mutex mutex_;
  std::string last_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_STREAM_REMOTE_H_
