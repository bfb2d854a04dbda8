// TcSocket: batches of tc requests over libmnl, each with its own result. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_FLOWER_TC_SOCKET_H_
#define FLOWTIER_OFFLOAD_FLOWER_TC_SOCKET_H_

#include <libmnl/libmnl.h>

#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

// A request under construction, with room for the largest filter.
class TcMessage {
 public:
  template <typename Header>
  TcMessage(uint16_t type, uint16_t flags, const Header& header)
      : message_(mnl_nlmsg_put_header(buffer_)) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST | flags;
    std::memcpy(mnl_nlmsg_put_extra_header(message_, sizeof(header)), &header, sizeof(header));
  }

  template <typename Value>
  void Put(uint16_t type, const Value& value) {
    PutBytes(type, &value, sizeof(value));
  }
  void PutBytes(uint16_t type, const void* bytes, size_t size) {
    mnl_attr_put(message_, type, size, bytes);
    // libmnl 1.0.4 leaves the padding as it finds it, and equal requests must have equal bytes.
    const size_t padding = MNL_ALIGN(size) - size;
    std::memset(buffer_ + message_->nlmsg_len - padding, 0, padding);
  }
  // As the type that suits it.
  void PutAddress(uint16_t ipv4, uint16_t ipv6, IpAddress address) {
    const std::string bytes = address.Bytes();
    PutBytes(address.IsIpv4() ? ipv4 : ipv6, bytes.data(), bytes.size());
  }
  void PutText(uint16_t type, const char* text) { PutBytes(type, text, std::strlen(text) + 1); }

  void Nest(uint16_t type, absl::FunctionRef<void()> fill) {
    nlattr* nest = mnl_attr_nest_start(message_, type);
    fill();
    mnl_attr_nest_end(message_, nest);
  }

  std::string Bytes() const { return {buffer_, message_->nlmsg_len}; }

 private:
  alignas(nlmsghdr) char buffer_[16384];
  nlmsghdr* const message_;
};

// The attributes of a reply, or those nested in one. A missing attribute reads as empty.
class Attributes {
 public:
  Attributes() = default;
  Attributes(const nlmsghdr* message, size_t header_bytes);

  explicit operator bool() const { return data_ != nullptr; }
  Attributes operator[](uint16_t type) const;
  void ForEach(absl::FunctionRef<void(uint16_t type, Attributes payload)> visit) const;

  absl::string_view Bytes() const { return {data_, size_}; }

  // Zero where the payload is too short.
  template <typename Value>
  Value As() const {
    Value value{};
    Bytes().copy(reinterpret_cast<char*>(&value), sizeof(value));
    return value;
  }

 private:
  const char* data_ = nullptr;
  size_t size_ = 0;
};

struct TcResult {
  int error = 0;      // An errno.
  std::string words;  // The kernel's or the driver's own, if any. A success may have some too.

  // OK, or "cannot `doing`: ...".
  absl::Status AsStatus(absl::string_view doing) const;
};

class TcSocket {
 public:
  using OnReply = absl::FunctionRef<void(size_t request, const nlmsghdr* reply)>;

  // The requests whose replies the socket is sure to have room for.
  static constexpr size_t kBatch = 128;

  static absl::StatusOr<TcSocket> Open();

  // A request whose answer was lost is sent again by itself, so a reply may come twice, and a
  // deletion may find nothing. If that answer is lost too it gets ENOBUFS, and may or may not have
  // been carried out.
  std::vector<TcResult> Send(
      absl::Span<const std::string> requests, OnReply on_reply = [](size_t, const nlmsghdr*) {});
  TcResult SendOne(const std::string& request, OnReply on_reply = [](size_t, const nlmsghdr*) {}) {
    return Send({&request, 1}, on_reply)[0];
  }

 private:
  TcSocket() = default;

  void SendBatch(absl::Span<const std::string> requests, size_t first, TcResult* results,
                 OnReply on_reply);

  std::unique_ptr<mnl_socket, int (*)(mnl_socket*)> socket_{nullptr, mnl_socket_close};
  uint32_t sequence_ = 1;
  std::vector<char> buffer_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_TC_SOCKET_H_
