// Writes: one connection's mods and bundles. Mods that come together are written together, which is
// far faster, and each still succeeds or fails by itself. Of a long run of them, one part is
// written while the next is read.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_WRITES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_WRITES_H_

#include <list>
#include <map>
#include <string>
#include <vector>

#include "controller/frontend/openflow/bridge.h"
#include "controller/frontend/openflow/channel.h"
#include "controller/frontend/openflow/job_queue.h"

namespace flowtier::openflow {

class Writes {
 public:
  Writes(Bridge& bridge, Channel& channel) : bridge_(bridge), channel_(channel) {}

  // Each takes a message of its kind. A fault that shows only later is sent then.
  absl::Status Add(const Message& message);
  absl::Status AddToBundle(const Message& message);
  absl::Status ControlBundle(const Message& message);

  // Puts in force all that has come outside bundles. It is due by itself at some time.
  void Flush();
  absl::Time Due() const;

 private:
  struct Entry {
    Mod mod;
    uint32_t request_at;  // In its list's bytes.
  };

  struct List {
    void Add(Mod mod, absl::string_view request);
    absl::string_view RequestOf(const Entry& entry) const;

    std::vector<Entry> mods;
    std::string requests;  // For errors to quote.
    std::vector<std::pair<absl::Status, const Entry*>> refusals;
  };

  struct Bundle {
    uint16_t flags;
    bool closed = false;
    size_t checked_bytes = 1 << 19;
    List list;
  };

  struct Failure {
    absl::Status status;
    const Entry* entry = nullptr;  // Null if they have failed as a whole.
  };

  Failure WriteAtOnce(std::initializer_list<absl::Span<const Entry>> lists);
  void WriteEach(List& list, absl::Span<const Entry> entries);
  void SendRefusals(List& list);
  void StartWriting();
  void FinishWriting();
  absl::Status Commit(const List& list);
  absl::Status Send(const PacketOut& packet);
  absl::StatusOr<Bundle*> Open(uint32_t id, uint16_t flags);

  Bridge& bridge_;
  Channel& channel_;
  List waiting_;
  absl::Time held_until_;
  std::map<uint32_t, Bundle> bundles_;
  std::list<List> queued_;
  JobQueue writing_;
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_WRITES_H_
