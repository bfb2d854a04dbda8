// UnaryWrites: serves the call `Write`, whose callers need no thread while they wait. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_

#include <google/protobuf/arena.h>
#include <grpcpp/support/byte_buffer.h>

#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "controller/frontend/grpc/batcher.h"
#include "controller/frontend/grpc/service.h"

namespace flowtier {

class UnaryWrites {
 public:
  // Called once, from any thread.
  using Reply = std::function<void(const absl::StatusOr<v1::WriteResponse>&)>;

  explicit UnaryWrites(Service& service);

  // Returns at once, however large the request is.
  void Start(const grpc::ByteBuffer& request, Reply reply);

 private:
  struct Call {
    grpc::ByteBuffer bytes;
    Reply reply;
    alignas(8) std::array<char, 2048> block;  // A rule's message has some twenty parts.
    google::protobuf::Arena arena{block.data(), block.size()};
    v1::WriteRequest* request = google::protobuf::Arena::CreateMessage<v1::WriteRequest>(&arena);
  };
  using CallPtr = std::unique_ptr<Call>;

  void ServeBatch(std::vector<CallPtr> calls);
  void ServeAlone(const CallPtr& call);

  Service& service_;
  Batcher<CallPtr> batcher_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_UNARY_WRITES_H_
