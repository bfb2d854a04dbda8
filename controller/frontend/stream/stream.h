// Stream: a connected socket, perhaps under TLS, with a buffer each way. Only Wait blocks. For one
// thread.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_STREAM_STREAM_H_
#define FLOWTIER_CONTROLLER_FRONTEND_STREAM_STREAM_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "datapath/base/posix.h"

struct bio_st;

namespace flowtier {

// Paths of PEM files. Each end must have a certificate that the authority has signed.
struct TlsFiles {
  std::string private_key;
  std::string certificate;
  std::string authority;

  friend bool operator==(const TlsFiles&, const TlsFiles&) = default;
};

class Stream {
 public:
  // A peer that does not read stops being served once so much waits for it.
  static constexpr size_t kFull = 1 << 20;

  // The socket must not block. `stop` must outlive the stream.
  Stream(Descriptor socket, const Doorbell& stop);

  // Before all else. It reads the files anew, so that renewed ones need no restart.
  absl::Status StartTls(const TlsFiles& files, bool is_server);

  // What has come and has not been consumed.
  absl::string_view Input() const { return absl::string_view(input_).substr(consumed_); }
  void Consume(size_t bytes) { consumed_ += bytes; }

  // What is appended here goes at the next Exchange.
  std::string& Output() { return output_; }
  bool IsFull() const { return output_.size() - sent_ >= kFull; }

  // Sends what it can, and unless it is full takes what has come. Returns whether that was
  // anything.
  absl::StatusOr<bool> Exchange();

  // Until Exchange has work, one of the `others` is readable, or the time is up. While it is full,
  // it waits only to send. Fails once `stop` has rung.
  absl::Status Wait(absl::Duration most, absl::Span<const int> others = {});

  // Sends until at most so many bytes are left. Fails if the peer takes nothing for too long.
  absl::Status Drain(size_t most_left = 0);

 private:
  struct FreeBio {
    void operator()(bio_st* bio) const;
  };

  absl::Status Send();
  absl::Status Failure() const;
  absl::Status Poll(absl::Duration most, bool reads, absl::Span<const int> others);

  Descriptor socket_;
  const Doorbell& stop_;
  std::unique_ptr<bio_st, FreeBio> bio_;
  std::string input_;
  size_t consumed_ = 0;
  std::string output_;
  size_t sent_ = 0;
  uint64_t total_sent_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_STREAM_STREAM_H_
