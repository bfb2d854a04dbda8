#include "offload/flower/tc_socket.h"

#include <sys/socket.h>

#include <climits>

#include "datapath/base/posix.h"
#include "offload/netlink/netlink.h"

namespace flowtier {
namespace {

// libmnl 1.0.4 takes a length of 2 GB or more for a negative one, which fits.
bool IsWhole(const nlmsghdr* message, int bytes_left) {
  return mnl_nlmsg_ok(message, bytes_left) && message->nlmsg_len <= INT_MAX;
}

TcResult ResultOf(const nlmsghdr* message) {
  TcResult result = {
      NetlinkError(mnl_nlmsg_get_payload(message), mnl_nlmsg_get_payload_len(message))};
  if (message->nlmsg_type == NLMSG_ERROR) {
    const absl::string_view text = Attributes(message, sizeof(nlmsgerr))[NLMSGERR_ATTR_MSG].Bytes();
    result.words = std::string(text.substr(0, text.find('\0')));
  }
  return result;
}

}  // namespace

Attributes::Attributes(const nlmsghdr* message, size_t header_bytes) {
  if (mnl_nlmsg_get_payload_len(message) < MNL_ALIGN(header_bytes)) return;
  data_ = static_cast<const char*>(mnl_nlmsg_get_payload_offset(message, header_bytes));
  size_ = mnl_nlmsg_get_payload_len(message) - MNL_ALIGN(header_bytes);
}

void Attributes::ForEach(absl::FunctionRef<void(uint16_t, Attributes)> visit) const {
  const char* const end = data_ + size_;
  for (const auto* attribute = reinterpret_cast<const nlattr*>(data_);
       mnl_attr_ok(attribute, end - reinterpret_cast<const char*>(attribute));
       attribute = mnl_attr_next(attribute)) {
    Attributes payload;
    payload.data_ = static_cast<const char*>(mnl_attr_get_payload(attribute));
    payload.size_ = mnl_attr_get_payload_len(attribute);
    visit(mnl_attr_get_type(attribute), payload);
  }
}

Attributes Attributes::operator[](uint16_t wanted) const {
  Attributes found;
  ForEach([&](uint16_t type, Attributes payload) {
    if (type == wanted && !found) found = payload;
  });
  return found;
}

absl::Status TcResult::AsStatus(absl::string_view doing) const {
  if (error == 0) return absl::OkStatus();
  const absl::Status status = SystemError(doing, error);
  return words.empty()
             ? status
             : absl::Status(status.code(), absl::StrCat(status.message(), " (", words, ")"));
}

absl::StatusOr<TcSocket> TcSocket::Open() {
  TcSocket self;
  self.socket_.reset(mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC));
  if (self.socket_ == nullptr || mnl_socket_bind(self.socket_.get(), 0, MNL_SOCKET_AUTOPID) != 0) {
    return SystemError("open a netlink socket");
  }
  const int fd = mnl_socket_get_fd(self.socket_.get());
  constexpr int kOn = 1;
  constexpr int kBufferBytes = 8 << 20;
  for (int option : {NETLINK_EXT_ACK, NETLINK_CAP_ACK})
    setsockopt(fd, SOL_NETLINK, option, &kOn, sizeof(kOn));
  for (int option : {SO_RCVBUFFORCE, SO_SNDBUFFORCE})
    setsockopt(fd, SOL_SOCKET, option, &kBufferBytes, sizeof(kBufferBytes));
  self.buffer_.resize(64 << 10);
  return self;
}

std::vector<TcResult> TcSocket::Send(absl::Span<const std::string> requests, OnReply on_reply) {
  std::vector<TcResult> results(requests.size(), {ENOBUFS});
  for (size_t first = 0; first < requests.size(); first += kBatch) {
    SendBatch(requests.subspan(first, kBatch), first, &results[first], on_reply);
  }
  for (size_t i = 0; i < requests.size(); ++i) {
    if (results[i].error != ENOBUFS) continue;
    SendBatch(requests.subspan(i, 1), i, &results[i], on_reply);
    if (results[i].error == EEXIST) results[i] = {};  // The first attempt made it.
  }
  return results;
}

// The kernel has carried out the requests, and queued its answers, by the time that the send
// returns; a dump's next part is queued as each is read. So nothing here waits for an answer.
void TcSocket::SendBatch(absl::Span<const std::string> requests, size_t first, TcResult* results,
                         OnReply on_reply) {
  const uint32_t base = sequence_;
  std::string batch;
  for (const std::string& request : requests) {
    batch += request;
    auto* header = reinterpret_cast<nlmsghdr*>(batch.data() + batch.size() - request.size());
    header->nlmsg_flags |= NLM_F_ACK;
    header->nlmsg_seq = sequence_++;
  }
  if (mnl_socket_sendto(socket_.get(), batch.data(), batch.size()) < 0) {
    std::fill_n(results, requests.size(), TcResult{errno});
    return;
  }

  for (size_t answered = 0; answered < requests.size();) {
    int length =
        recv(mnl_socket_get_fd(socket_.get()), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (length < 0 && errno != ENOBUFS) return;
    for (auto* reply = reinterpret_cast<const nlmsghdr*>(buffer_.data()); IsWhole(reply, length);
         reply = mnl_nlmsg_next(reply, &length)) {
      const uint32_t index = reply->nlmsg_seq - base;
      if (index >= requests.size()) continue;
      if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE) {
        results[index] = ResultOf(reply);
        ++answered;
      } else {
        on_reply(first + index, reply);
      }
    }
  }
}

}  // namespace flowtier
