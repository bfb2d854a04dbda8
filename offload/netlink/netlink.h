// Netlink: requests to the kernel, one at a time, over libnl. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_NETLINK_H_
#define FLOWTIER_OFFLOAD_NETLINK_NETLINK_H_

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

// A message under construction. It has a page of room, which no request here comes near.
class NetlinkMessage {
 public:
  template <typename Header>
  NetlinkMessage(int type, int flags, const Header& header)
      : message_(nlmsg_alloc_simple(type, flags), nlmsg_free) {
    Append(header);
  }

  template <typename Header>
  void Append(Header header) {
    nlmsg_append(Get(), &header, sizeof(header), NLMSG_ALIGNTO);
  }

  template <typename Value>
  void Put(int type, const Value& value) {
    nla_put(Get(), type, sizeof(value), &value);
  }
  void Put(int type, const std::string& text) { nla_put_string(Get(), type, text.c_str()); }

  void Put(int type, IpAddress address) {
    const std::string bytes = address.Bytes();
    nla_put(Get(), type, bytes.size(), bytes.data());
  }

  void Nest(int type, absl::FunctionRef<void()> fill) {
    nlattr* nest = nla_nest_start(Get(), type);
    fill();
    nla_nest_end(Get(), nest);
  }

  nl_msg* Get() const { return message_.get(); }

 private:
  std::unique_ptr<nl_msg, void (*)(nl_msg*)> message_;
};

// The fixed header of a reply, and its attributes.
template <typename Header>
class NetlinkReply {
 public:
  explicit NetlinkReply(nlmsghdr* message) : message_(message) {}

  // Zero where the message is too short.
  Header GetHeader() const {
    Header header{};
    std::memcpy(&header, nlmsg_data(message_),
                std::min<size_t>(nlmsg_datalen(message_), sizeof(header)));
    return header;
  }
  nlattr* Find(int type) const { return nlmsg_find_attr(message_, sizeof(Header), type); }

 private:
  nlmsghdr* message_;
};

// Each takes null for an attribute that is missing.
inline nlattr* FindNested(nlattr* parent, int type) {
  if (parent == nullptr) return nullptr;
  return nla_find(static_cast<nlattr*>(nla_data(parent)), nla_len(parent), type);
}

template <typename Value>
Value ValueOr(nlattr* attribute, Value value) {
  if (attribute != nullptr) nla_memcpy(&value, attribute, sizeof(value));
  return value;
}

inline IpAddress AddressOr(nlattr* attribute, IpAddress address) {
  if (attribute == nullptr || (nla_len(attribute) != 4 && nla_len(attribute) != 16)) return address;
  return IpAddress::FromBytes({nla_get_string(attribute), static_cast<size_t>(nla_len(attribute))});
}

inline std::string TextOf(nlattr* attribute) {
  if (attribute == nullptr) return "";
  const char* text = nla_get_string(attribute);
  return {text, strnlen(text, nla_len(attribute))};
}

// The errno in the payload of NLMSG_ERROR or NLMSG_DONE, or zero. EBADMSG if it has none.
inline int NetlinkError(const void* payload, size_t bytes) {
  constexpr int kLargestErrno = 4095;
  int negated = 1;
  if (bytes >= sizeof(negated)) std::memcpy(&negated, payload, sizeof(negated));
  return negated <= 0 && negated >= -kLargestErrno ? -negated : EBADMSG;
}

class Netlink {
 public:
  static absl::StatusOr<Netlink> Open(int protocol);

  // Sends a request, and gives each message of the answer to `on_reply`. An error is a SystemError
  // about `doing`.
  absl::Status Request(
      const NetlinkMessage& request, absl::string_view doing,
      absl::FunctionRef<void(nlmsghdr*)> on_reply = [](nlmsghdr*) {});

  nl_sock* Get() const { return socket_.get(); }

 private:
  Netlink() : socket_(nl_socket_alloc(), nl_socket_free) {}

  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_NETLINK_H_
