// JsonRpc: JSON-RPC 1.0 over a Stream, as OVSDB (RFC 7047) and ovs-appctl speak it.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_STREAM_JSON_RPC_H_
#define FLOWTIER_CONTROLLER_FRONTEND_STREAM_JSON_RPC_H_

#include <nlohmann/json.hpp>
#include <optional>

#include "controller/frontend/stream/stream.h"

namespace flowtier {

using Json = nlohmann::json;

// Null if it is no object, or lacks that member.
const Json& Member(const Json& object, absl::string_view name);

// Finds where each message ends, since nothing separates them. It reads each byte once.
class JsonSplitter {
 public:
  explicit JsonSplitter(size_t longest) : longest_(longest) {}

  // The length of the object that `input` begins with, or zero if that is not whole yet. Until
  // then, each call must have the same input with more at its end.
  absl::StatusOr<size_t> Split(absl::string_view input);

 private:
  const size_t longest_;
  size_t read_ = 0;
  int depth_ = 0;
  bool quoted_ = false;
  bool escaped_ = false;
};

class JsonRpc {
 public:
  JsonRpc(Stream& stream, size_t longest_message) : stream_(stream), splitter_(longest_message) {}

  // Unset once the stream has no whole one left to give. It answers echoes by itself.
  absl::StatusOr<std::optional<Json>> Receive();

  void Request(const char* method, Json params, Json id);
  void Reply(const Json& request, Json result, Json error = nullptr);

 private:
  void Send(const Json& message);

  Stream& stream_;
  JsonSplitter splitter_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_STREAM_JSON_RPC_H_
