// BfdSessions: the session of each port that runs BFD. They are kept in a mapped file, so that the
// far ends notice no restart that is shorter than their detection time. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_BFD_SESSIONS_H_
#define FLOWTIER_CONTROLLER_BFD_SESSIONS_H_

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/random/random.h"
#include "controller/bfd/session.h"
#include "datapath/base/mapped_file.h"

namespace flowtier {

class BfdSessions {
 public:
  struct Progress {
    std::vector<PortId> changed;  // Whose status has.
    absl::Time due = absl::InfiniteFuture();
  };

  // What is stored is good only for the same `tag`.
  static absl::StatusOr<std::unique_ptr<BfdSessions>> Open(const std::filesystem::path& directory,
                                                           uint64_t tag);

  // Leaves these ports with a session, and no others.
  void Configure(const std::map<PortId, BfdSpec>& ports);
  // Readable after that, until Run.
  int Fd() const { return configured_.Fd(); }

  void Receive(PortId port, std::string frame, absl::Time now);
  Progress Run(absl::Time now, absl::FunctionRef<void(PortId, const BfdPacket&)> send);

  // As of the last Run. Unset if the port has no session.
  std::optional<BfdStatus> Status(PortId port) const;

 private:
  struct Record {
    uint64_t port;
    BfdSession session;
  };

  struct Entry {
    Record* record;
    std::unique_ptr<Record> unsaved;  // The record, if the disk was full.
    BfdStatus reported;
    bool inherited = false;
  };

  explicit BfdSessions(MappedFile file);

  MappedFile file_;
  std::map<PortId, Entry> entries_;
  absl::BitGen random_;
  Doorbell configured_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_BFD_SESSIONS_H_
