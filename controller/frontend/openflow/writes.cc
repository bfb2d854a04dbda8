#include "controller/frontend/openflow/writes.h"

#include "controller/config/errors.h"
#include "controller/frontend/openflow/staging.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

// Three such lists may be put in force before this connection's monitors next read the log.
constexpr size_t kMostWaiting = EventLog::kCapacity / 3;
constexpr size_t kWorthAWrite = 4096;  // In a long run, whose writer has nothing else to do.
constexpr size_t kMostBytesWaiting = 4 << 20;
constexpr size_t kMostBundles = 16;
constexpr size_t kLargestBundle = size_t{1} << 30;  // Bytes.

// Deleting a meter deletes its rules. ovn-controller does so when it starts, just before the bundle
// that adds them all again, and no packet is lost if both are one write.
constexpr absl::Duration kWaitForBundle = absl::Milliseconds(500);

// Such a write has failed only to end some old flow, and must not be made again.
bool IsApplied(const absl::Status& status) { return status.GetPayload(kReasonKey) == "STALE_FLOW"; }

}  // namespace

void Writes::List::Add(Mod mod, absl::string_view request) {
  mods.push_back({std::move(mod), static_cast<uint32_t>(requests.size())});
  requests.append(request.data(), request.size());
}

absl::string_view Writes::List::RequestOf(const Entry& entry) const {
  const absl::string_view rest = absl::string_view(requests).substr(entry.request_at);
  return rest.substr(0, *Message::Split(rest));
}

absl::Status Writes::Add(const Message& message) {
  ASSIGN_OR_RETURN(Mod mod, ReadMod(message, channel_.mods_have_table));
  if (const auto* packet = std::get_if<Boxed<PacketOut>>(&mod)) {
    Flush();
    return Send(**packet);
  }
  // In one write, adding a rule and deleting it would cancel out, in either order.
  const auto deletes = [](const Mod& any) {
    return std::holds_alternative<Boxed<DeleteFlows>>(any);
  };
  if (!waiting_.mods.empty() && deletes(waiting_.mods.back().mod) != deletes(mod)) Flush();
  const auto* meter = std::get_if<MeterMod>(&mod);
  if (meter != nullptr && meter->command == MeterMod::Command::kDelete)
    held_until_ = MonotonicNow() + kWaitForBundle;
  waiting_.Add(std::move(mod), message.bytes);
  const size_t count = waiting_.mods.size();
  if (count == kMostWaiting || waiting_.requests.size() >= kMostBytesWaiting ||
      (count >= kWorthAWrite && count % 256 == 0 && !writing_.IsBusy()))
    StartWriting();
  return absl::OkStatus();
}

// A flush would wait for the part that is being written, and read nothing meanwhile.
absl::Time Writes::Due() const {
  if (waiting_.mods.empty() && queued_.empty()) return absl::InfiniteFuture();
  return writing_.IsBusy() ? MonotonicNow() + absl::Milliseconds(1) : held_until_;
}

// The queue has at most two lists, so the one before those has room to use again.
void Writes::StartWriting() {
  List& list = queued_.emplace_back(std::exchange(waiting_, {}));
  writing_.Add([this, &list] { WriteEach(list, list.mods); });
  held_until_ = {};
  if (queued_.size() > 2) {
    SendRefusals(queued_.front());
    waiting_ = std::move(queued_.front());
    queued_.pop_front();
    waiting_.mods.clear();
    waiting_.requests.clear();
  }
  waiting_.mods.reserve(kMostWaiting);
  waiting_.requests.reserve(kMostBytesWaiting);
}

void Writes::FinishWriting() {
  writing_.Finish();
  for (List& list : std::exchange(queued_, {})) SendRefusals(list);
}

void Writes::Flush() {
  FinishWriting();
  WriteEach(waiting_, waiting_.mods);
  SendRefusals(waiting_);
  waiting_ = {};
  held_until_ = {};
}

void Writes::SendRefusals(List& list) {
  for (const auto& [status, entry] : std::exchange(list.refusals, {}))
    channel_.SendError(WithCodeFor(entry->mod, status), list.RequestOf(*entry));
}

Writes::Failure Writes::WriteAtOnce(std::initializer_list<absl::Span<const Entry>> lists) {
  Failure failure;
  failure.status = bridge_.Write([&](Transaction& transaction) {
    for (const absl::Span<const Entry> entries : lists) {
      for (const Entry& entry : entries) {
        failure.entry = &entry;
        RETURN_IF_ERROR(Stage(entry.mod, bridge_, transaction));
      }
    }
    failure.entry = nullptr;
    return absl::OkStatus();
  });
  return failure;
}

void Writes::WriteEach(List& list, absl::Span<const Entry> entries) {
  while (!entries.empty()) {
    const auto [status, entry] = WriteAtOnce({entries});
    if (status.ok()) return;
    if (IsApplied(status)) return void(list.refusals.emplace_back(status, entries.data()));
    const size_t ahead = entry != nullptr ? entry - entries.data() : entries.size() / 2;
    WriteEach(list, entries.first(ahead));
    entries.remove_prefix(ahead);
    if (ahead != 0) continue;
    list.refusals.emplace_back(status, entries.data());
    entries.remove_prefix(1);
  }
}

absl::Status Writes::Send(const PacketOut& packet) {
  constexpr size_t kEthernetHeader = 14;
  if (packet.frame.size() < kEthernetHeader)
    return Refuse(kBadPacket, "the frame is too short for its Ethernet header");
  return WithCode(
      bridge_.Send({bridge_.Name(), packet.in_port, packet.metadata, packet.actions}, packet.frame),
      kBadArgument);
}

absl::StatusOr<Writes::Bundle*> Writes::Open(uint32_t id, uint16_t flags) {
  constexpr uint16_t kAtomicAndOrdered = 3;
  if (flags > kAtomicAndOrdered) return Refuse(kBadBundleFlags, "a bundle has an unknown flag");
  if (bundles_.size() == kMostBundles && !bundles_.contains(id))
    return Refuse(kOutOfBundles, "a connection has at most ", kMostBundles, " bundles");
  return &bundles_.try_emplace(id, Bundle{flags}).first->second;
}

absl::Status Writes::AddToBundle(const Message& message) {
  Reader in(message.body);
  const uint32_t id = in.U32();
  const auto flags = static_cast<uint16_t>(in.U32());
  const absl::string_view rest = in.Rest();
  const size_t length = Message::Split(rest).value_or(0);
  if (length == 0) return Refuse(kBadBundledLength, "a bundled message is cut short");
  ASSIGN_OR_RETURN(const Message inner, Message::Parse(rest.substr(0, length)));
  if (inner.version != message.version)
    return Refuse(kBadVersion, "a bundled message is of another version");
  if (inner.xid != message.xid)
    return Refuse(kBadBundledXid, "a bundled message has another transaction id");
  if (!IsMod(inner.type))
    return Refuse(kNotForBundles,
                  "a bundle takes only mods of rules, groups and meters, and packet-outs");
  ASSIGN_OR_RETURN(Bundle* const bundle, Open(id, flags));
  if (bundle->closed || bundle->flags != flags) {
    const ErrorCode& code = bundle->closed ? kBundleClosed : kBadBundleFlags;
    bundles_.erase(id);
    return Refuse(code, "bundle ", id, " is closed, or has other flags");
  }
  List& list = bundle->list;
  if (list.requests.size() > kLargestBundle || list.mods.size() == kMaxRules)
    return Refuse(kBundleTooLarge, "bundle ", id, " is too large");
  // Whenever it has doubled, there must be room for it to do so again.
  if (const size_t bytes = 2 * list.requests.size() + list.mods.size() * sizeof(Entry);
      bytes >= 2 * bundle->checked_bytes) {
    RETURN_IF_ERROR(WithCode(CheckRoomForWrite(2 * bytes), kBundleTooLarge));
    bundle->checked_bytes = bytes;
  }
  ASSIGN_OR_RETURN(Mod mod, ReadMod(inner, channel_.mods_have_table));
  list.Add(std::move(mod), inner.bytes);
  return absl::OkStatus();
}

absl::Status Writes::ControlBundle(const Message& message) {
  enum : uint8_t { kOpen = 0, kClose = 2, kCommit = 4, kDiscard = 6 };
  Reader in(message.body);
  const uint32_t id = in.U32();
  const uint16_t command = in.U16();
  const uint16_t flags = in.U16();
  if (in.Overran()) return Refuse(kBadLength, "a bundle's control message is cut short");
  if (command % 2 != 0 || command > kDiscard)
    return Refuse(kBadBundleType, "a bundle has no request ", command);

  // Any fault discards it.
  auto taken = bundles_.extract(id);
  if (command == kOpen) {
    if (taken) return Refuse(kBundleExists, "bundle ", id, " is open already");
    RETURN_IF_ERROR(Open(id, flags).status());
  } else if (!taken) {
    return Refuse(kBadBundleId, "there is no bundle ", id);
  } else if (command != kDiscard && taken.mapped().flags != flags) {
    return Refuse(kBadBundleFlags, "bundle ", id, " has other flags");
  } else if (command == kClose) {
    if (std::exchange(taken.mapped().closed, true))
      return Refuse(kBundleClosed, "bundle ", id, " is closed already");
    bundles_.insert(std::move(taken));
  } else if (command == kCommit) {
    RETURN_IF_ERROR(Commit(taken.mapped().list));
  }
  channel_.Send(Type::kBundleControl, message.xid,
                [&](Writer& out) { out.U32(id).U16(command + 1).U16(flags); });
  return absl::OkStatus();
}

absl::Status Writes::Commit(const List& list) {
  FinishWriting();
  Failure failure = WriteAtOnce({waiting_.mods, list.mods});
  if (!failure.status.ok() && !IsApplied(failure.status) && !waiting_.mods.empty()) {
    Flush();
    failure = WriteAtOnce({list.mods});
  }
  waiting_ = {};
  held_until_ = {};
  if (!failure.status.ok()) {
    if (failure.entry != nullptr)
      channel_.SendError(WithCodeFor(failure.entry->mod, failure.status),
                         list.RequestOf(*failure.entry));
    return Refuse(kBundleFailed, "the bundle has failed: ", failure.status.message());
  }
  for (const Entry& entry : list.mods) {
    const auto* packet = std::get_if<Boxed<PacketOut>>(&entry.mod);
    const absl::Status sent = packet != nullptr ? Send(**packet) : absl::OkStatus();
    if (!sent.ok()) channel_.SendError(sent, list.RequestOf(entry));
  }
  return absl::OkStatus();
}

}  // namespace flowtier::openflow
