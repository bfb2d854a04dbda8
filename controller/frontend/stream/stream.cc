#include "controller/frontend/stream/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "absl/container/inlined_vector.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

// The first of OpenSSL's errors, which is the cause of the rest.
absl::Status TlsError(absl::string_view doing) {
  const auto error = ERR_get_error();
  ERR_clear_error();
  const char* reason =
      ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
  return absl::UnavailableError(
      absl::StrCat(doing, ": ", reason != nullptr ? reason : "TLS failed"));
}

absl::Status Unwanted() { return absl::CancelledError("it is no longer wanted"); }

}  // namespace

void Stream::FreeBio::operator()(BIO* bio) const { BIO_free_all(bio); }

Stream::Stream(Descriptor socket, const Doorbell& stop)
    : socket_(std::move(socket)), stop_(stop), bio_(BIO_new_socket(socket_.Get(), BIO_NOCLOSE)) {}

absl::Status Stream::StartTls(const TlsFiles& files, bool is_server) {
  if (files.private_key.empty() || files.certificate.empty() || files.authority.empty())
    return absl::FailedPreconditionError(
        "TLS needs a key and two certificates; see ovs-vsctl set-ssl");
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> owner(SSL_CTX_new(TLS_method()),
                                                                SSL_CTX_free);
  SSL_CTX* context = owner.get();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1)
    return TlsError("cannot use the certificate " + files.certificate);
  if (SSL_CTX_use_PrivateKey_file(context, files.private_key.c_str(), SSL_FILETYPE_PEM) != 1)
    return TlsError("cannot use the key " + files.private_key);
  if (SSL_CTX_load_verify_file(context, files.authority.c_str()) != 1)
    return TlsError("cannot use the authority's certificate " + files.authority);
  BIO* tls = BIO_new_ssl(context, is_server ? 0 : 1);
  bio_.reset(BIO_push(tls, bio_.release()));
  return absl::OkStatus();
}

absl::Status Stream::Failure() const {
  if (ERR_peek_error() != 0) return TlsError("the connection failed");
  return errno == 0 || errno == ECONNRESET || errno == EPIPE
             ? absl::CancelledError("the peer closed the connection")
             : SystemError("use the connection");
}

absl::Status Stream::Send() {
  while (sent_ < output_.size()) {
    size_t bytes = 0;
    errno = 0;
    if (BIO_write_ex(bio_.get(), output_.data() + sent_, output_.size() - sent_, &bytes) != 1) {
      if (!BIO_should_retry(bio_.get())) return Failure();
      break;
    }
    sent_ += bytes;
    total_sent_ += bytes;
  }
  if (2 * sent_ >= output_.size()) output_.erase(0, std::exchange(sent_, 0));
  return absl::OkStatus();
}

absl::StatusOr<bool> Stream::Exchange() {
  RETURN_IF_ERROR(Send());
  if (!WaitUnless(stop_, absl::ZeroDuration())) return Unwanted();
  if (IsFull()) return false;
  input_.erase(0, std::exchange(consumed_, 0));
  char buffer[1 << 16];
  size_t bytes = 0;
  errno = 0;
  if (BIO_read_ex(bio_.get(), buffer, sizeof(buffer), &bytes) != 1 && !BIO_should_retry(bio_.get()))
    return Failure();
  input_.append(buffer, bytes);
  return bytes != 0;
}

absl::Status Stream::Wait(absl::Duration most, absl::Span<const int> others) {
  RETURN_IF_ERROR(Send());
  return IsFull() ? Poll(most, false, {}) : Poll(most, true, others);
}

// A TLS handshake may have to read before it can write, or the other way round.
absl::Status Stream::Poll(absl::Duration most, bool reads, absl::Span<const int> others) {
  const bool must_read = sent_ < output_.size() && BIO_should_read(bio_.get());
  const bool writes = sent_ < output_.size() ? !must_read : BIO_should_write(bio_.get()) != 0;
  const auto events =
      static_cast<int16_t>((reads || must_read ? POLLIN : 0) | (writes ? POLLOUT : 0));
  absl::InlinedVector<pollfd, 8> all = {{stop_.Fd(), POLLIN}, {socket_.Get(), events}};
  for (const int fd : others) all.push_back({fd, POLLIN});
  const timespec timeout = absl::ToTimespec(std::clamp(most, absl::ZeroDuration(), absl::Hours(1)));
  ppoll(all.data(), all.size(), &timeout, nullptr);
  return all[0].revents != 0 ? Unwanted() : absl::OkStatus();
}

absl::Status Stream::Drain(size_t most_left) {
  constexpr absl::Duration kPatience = absl::Minutes(1);
  for (absl::Time deadline = MonotonicNow() + kPatience;;) {
    const uint64_t before = total_sent_;
    RETURN_IF_ERROR(Send());
    if (output_.size() - sent_ <= most_left) return absl::OkStatus();
    if (total_sent_ != before) deadline = MonotonicNow() + kPatience;
    if (MonotonicNow() >= deadline)
      return absl::DeadlineExceededError("the peer has stopped reading");
    RETURN_IF_ERROR(Poll(deadline - MonotonicNow(), false, {}));
  }
}

}  // namespace flowtier
