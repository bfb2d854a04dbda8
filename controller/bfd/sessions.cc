#include "controller/bfd/sessions.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<BfdSessions>> BfdSessions::Open(
    const std::filesystem::path& directory, uint64_t tag) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(directory / "bfd", {1, sizeof(Record), tag}));
  return std::unique_ptr<BfdSessions>(new BfdSessions(std::move(file)));
}

BfdSessions::BfdSessions(MappedFile file) : file_(std::move(file)) {
  for (void* stored : file_.TakeInherited()) {
    auto* record = static_cast<Record*>(stored);
    entries_[static_cast<PortId>(record->port)] = {
        .record = record, .reported = record->session.Status(), .inherited = true};
  }
}

void BfdSessions::Configure(const std::map<PortId, BfdSpec>& ports) {
  std::erase_if(entries_, [&](const auto& entry) {
    if (ports.contains(entry.first)) return false;
    if (entry.second.unsaved == nullptr) file_.Free(entry.second.record);
    return true;
  });
  for (const auto& [port, spec] : ports) {
    Entry& entry = entries_[port];
    if (entry.record == nullptr) {
      const Record fresh = {0, {absl::Uniform<uint32_t>(random_, 1, UINT32_MAX), spec}};
      void* stored = file_.Allocate();
      if (stored == nullptr) entry.unsaved = std::make_unique<Record>(fresh);
      entry.record = stored != nullptr ? new (stored) Record(fresh) : entry.unsaved.get();
      OrderStores();
      entry.record->port = Raw(port);
    }
    entry.record->session.Configure(spec);
  }
  configured_.Ring();
}

void BfdSessions::Receive(PortId port, std::string frame, absl::Time now) {
  const auto entry = entries_.find(port);
  const std::optional<BfdPacket> packet = BfdPacket::Parse(std::move(frame));
  if (packet && entry != entries_.end()) entry->second.record->session.Receive(*packet, now);
}

BfdSessions::Progress BfdSessions::Run(absl::Time now,
                                       absl::FunctionRef<void(PortId, const BfdPacket&)> send) {
  configured_.Clear();
  Progress progress;
  for (auto& [port, entry] : entries_) {
    BfdSession& session = entry.record->session;
    if (std::exchange(entry.inherited, false)) session.Resume(now);
    while (const auto packet = session.Run(now, absl::Uniform(random_, 0.0, 1.0)))
      send(port, *packet);
    if (std::exchange(entry.reported, session.Status()) != session.Status())
      progress.changed.push_back(port);
    progress.due = std::min(progress.due, session.Due());
  }
  return progress;
}

std::optional<BfdStatus> BfdSessions::Status(PortId port) const {
  const auto entry = entries_.find(port);
  return entry != entries_.end() ? std::optional(entry->second.reported) : std::nullopt;
}

}  // namespace flowtier
