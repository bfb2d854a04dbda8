#include "controller/frontend/openflow/session.h"

#include "controller/frontend/openflow/codec/connections.h"
#include "controller/frontend/openflow/notifier.h"
#include "controller/frontend/openflow/queries.h"
#include "controller/frontend/openflow/staging.h"
#include "controller/frontend/openflow/writes.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

constexpr uint16_t kFragmentFlags = 3;
constexpr uint16_t kInvalidTtlFlag = 4;

absl::StatusOr<Version> Greet(Stream& stream, Versions versions) {
  const absl::Time deadline = MonotonicNow() + absl::Seconds(10);
  WriteHello(stream.Output(), versions);
  for (;;) {
    ASSIGN_OR_RETURN(const bool has_more, stream.Exchange());
    ASSIGN_OR_RETURN(const size_t length, Message::Split(stream.Input()));
    if (length != 0) {
      const absl::string_view hello = stream.Input().substr(0, length);
      const absl::StatusOr<Version> version = ReadHello(hello, versions);
      if (!version.ok())
        WriteError(stream.Output(), static_cast<Version>(hello[0]), version.status(), hello);
      stream.Consume(length);
      RETURN_IF_ERROR(stream.Drain());
      return version;
    }
    if (MonotonicNow() >= deadline)
      return absl::DeadlineExceededError("the peer has sent no hello");
    if (!has_more) RETURN_IF_ERROR(stream.Wait(deadline - MonotonicNow()));
  }
}

bool ChangesSwitch(Type type) {
  using enum Type;
  return IsMod(type) || type == kBundleControl || type == kBundleAdd || type == kNxTlvTableMod ||
         type == kNxResume || type == kNxFlushZone || type == kNxFlushConnections;
}

// The body of a message that has one number in so many bytes.
absl::StatusOr<uint64_t> NumberIn(const Message& message, size_t bytes) {
  if (message.body.size() != bytes) return Refuse(kBadLength, "a message has the wrong length");
  return static_cast<uint64_t>(Reader(message.body).Number(bytes));
}

class Session {
 public:
  Session(Stream& stream, Bridge& bridge, const SessionOptions& options, Version version)
      : options_(options),
        bridge_(bridge),
        stream_(stream),
        channel_{stream, absl::StrCat(bridge.Name(), " <-> ", options.target), version},
        member_(bridge, options.target, options.is_service),
        writes_(bridge, channel_),
        notifier_(bridge, member_, channel_) {}
  ~Session() { writes_.Flush(); }

  absl::Status Run() {
    if (!options_.is_notified) RETURN_IF_ERROR(notifier_.Configure({}));
    if (!options_.is_service) RETURN_IF_ERROR(notifier_.Enable(true));
    RETURN_IF_ERROR(HandleInput());  // What has come with the hello.
    absl::Time heard = MonotonicNow();
    for (bool has_probed = false;;) {
      ASSIGN_OR_RETURN(const bool has_more, stream_.Exchange());
      RETURN_IF_ERROR(HandleInput());
      RETURN_IF_ERROR(notifier_.Run());
      if (has_more) {
        heard = MonotonicNow();
        has_probed = false;
        continue;
      }
      if (MonotonicNow() >= writes_.Due()) writes_.Flush();
      if (MonotonicNow() >= heard + options_.probe) {
        if (std::exchange(has_probed, true))
          return absl::DeadlineExceededError("the peer does not answer echoes");
        channel_.Send(Type::kEchoRequest, 0);
        heard = MonotonicNow();
      }
      RETURN_IF_ERROR(stream_.Wait(std::min(heard + options_.probe, writes_.Due()) - MonotonicNow(),
                                   notifier_.Fds()));
    }
  }

 private:
  // What goes wrong with a request has a code. Any other failure is the connection's.
  absl::Status HandleInput() {
    for (;;) {
      ASSIGN_OR_RETURN(const size_t length, Message::Split(stream_.Input()));
      if (length == 0) return absl::OkStatus();
      const absl::string_view bytes = stream_.Input().substr(0, length);
      const absl::StatusOr<Message> message = Message::Parse(bytes);
      const absl::Status status = message.ok() ? Handle(*message) : message.status();
      if (!status.ok() && !HasCode(status)) return status;
      if (!status.ok()) channel_.SendError(status, bytes);
      stream_.Consume(length);
      RETURN_IF_ERROR(channel_.Pace());
    }
  }

  absl::Status Handle(const Message& message) {
    using enum Type;
    const Type type = message.type;
    if (type == kError || type == kEchoReply || type == kHello) return absl::OkStatus();
    if (message.version != channel_.version)
      return Refuse(kBadVersion, "a message is not of the version that was agreed");
    if (ChangesSwitch(type) && member_.GetRole() == Role::kSecondary)
      return Refuse(kIsSecondary, "a secondary controller may only read");
    if (IsMod(type)) return writes_.Add(message);
    if (type == kBundleAdd) return writes_.AddToBundle(message);
    if (type == kBundleControl) return writes_.ControlBundle(message);

    writes_.Flush();
    switch (type) {
      case kEchoRequest:
        return Reply(message, kEchoReply, [&](Writer& out) { out.Bytes(message.body); });
      case kBarrierRequest:
        RETURN_IF_ERROR(notifier_.Run());
        return Reply(message, kBarrierReply, [](Writer&) {});
      case kFeaturesRequest:
        return Reply(message, kFeaturesReply, [&](Writer& out) { DescribeBridge(out); });
      case kMultipartRequest:
        return AnswerMultipart(message);
      case kRoleRequest:
      case kNxRoleRequest:
        return TakeRole(message);
      case kNxResume:
        return Resume(message, bridge_);
      case kNxTlvTableRequest:
        return Reply(message, kNxTlvTableReply,
                     [&](Writer& out) { WriteOptionTable(out, bridge_); });
      case kNxTlvTableMod:
        return WithCode(ChangeOptionTable(message, bridge_), kNotPermitted);
      case kNxFlushZone:
      case kNxFlushConnections:
        return WithCode(FlushConnections(message), kNotPermitted);
      case kPortMod:
        return Refuse(kBadPortConfig, "port mods are not supported; change the device itself");
      case kTableMod:
        return Refuse(kBadTableConfig, "table mods are not supported");
      default:
        return WithCode(Configure(message), kNotPermitted);
    }
  }

  // The messages that are about the connection itself.
  absl::Status Configure(const Message& message) {
    using enum Type;
    switch (message.type) {
      case kGetConfigRequest:
        return Reply(message, kGetConfigReply,
                     [&](Writer& out) { out.U16(flags_).U16(miss_length_); });
      case kSetConfig:
        return SetConfig(message);
      case kGetAsyncRequest:
        return Reply(message, kGetAsyncReply,
                     [&](Writer& out) { notifier_.GetConfig().Write(out, channel_.version); });
      case kSetAsync:
      case kNxSetAsync:
      case kNxSetAsync2: {
        AsyncConfig config = notifier_.GetConfig();
        RETURN_IF_ERROR(config.Read(message));
        RETURN_IF_ERROR(notifier_.Configure(config));
        return notifier_.Enable(true);
      }
      case kNxSetControllerId: {
        ASSIGN_OR_RETURN(const uint64_t id, NumberIn(message, 8));
        return notifier_.SetControllerId(id);
      }
      case kNxMonitorCancel:
      case kOnfMonitorCancel: {
        ASSIGN_OR_RETURN(const uint64_t id, NumberIn(message, 4));
        return notifier_.CancelMonitor(id);
      }
      case kNxSetPacketInFormat:
      case kNxSetFlowFormat:
      case kNxFlowModTableId:
        return SetFormat(message);
      case kNxFlowAge:  // Ages are always sent.
        return absl::OkStatus();
      default:
        return Refuse(message.type > kBundleAdd ? kBadExperimenterType : kBadType, "message type ",
                      static_cast<int>(message.type), " is not supported");
    }
  }

  absl::Status Reply(const Message& request, Type type,
                     absl::FunctionRef<void(Writer&)> write_body) const {
    channel_.Send(type, request.xid, write_body);
    return absl::OkStatus();
  }

  // A client that finds the message full asks for the ports by themselves.
  void DescribeBridge(Writer& out) const {
    constexpr size_t kMostPorts = 1364;
    WriteFeatures(out, bridge_.Settings().datapath_id, channel_.version);
    if (channel_.version != Version::k10) return;
    size_t written = 0;
    for (const auto& [number, port] : bridge_.Ports()) {
      if (written++ < kMostPorts) WritePort(out, port, Version::k10);
    }
  }

  absl::Status AnswerMultipart(const Message& message) {
    Reader in(message.body);
    ASSIGN_OR_RETURN(const Multipart kind, ReadMultipart(in, channel_.version));
    MultipartReply reply(stream_.Output(), channel_.version, kind, message.xid);
    RETURN_IF_ERROR(kind == MonitorKind(channel_.version)
                        ? notifier_.Monitor(in, reply)
                        : Answer(kind, in, bridge_, channel_, reply));
    reply.Finish();
    return absl::OkStatus();
  }

  // Rules always see a first fragment's ports, which is what `nx-match` asks.
  absl::Status SetConfig(const Message& message) {
    ASSIGN_OR_RETURN(const uint64_t both, NumberIn(message, 4));
    const uint16_t flags = both >> 16;
    const uint16_t fragments = flags & kFragmentFlags;
    if ((fragments != 0 && fragments != kFragmentFlags) ||
        flags > (kFragmentFlags | kInvalidTtlFlag))
      return Refuse(kBadSwitchFlags, "fragments can be neither dropped nor reassembled as a whole");
    flags_ = flags;
    miss_length_ = both;
    if (channel_.version == Version::k10) {
      AsyncConfig config = notifier_.GetConfig();
      config.SetInvalidTtl((flags & kInvalidTtlFlag) != 0);
      RETURN_IF_ERROR(notifier_.Configure(config));
    }
    return notifier_.Enable(!options_.is_service || miss_length_ != 0);
  }

  absl::Status SetFormat(const Message& message) {
    constexpr uint64_t kNxm = 2;
    ASSIGN_OR_RETURN(const uint64_t format,
                     NumberIn(message, message.type == Type::kNxFlowModTableId ? 8 : 4));
    if (message.type == Type::kNxFlowModTableId) {
      channel_.mods_have_table = format != 0;
    } else if (message.type == Type::kNxSetPacketInFormat &&
               format <= static_cast<int>(PacketInFormat::kNicira2)) {
      channel_.packet_in_format = static_cast<PacketInFormat>(format);
    } else if (message.type == Type::kNxSetFlowFormat && channel_.version == Version::k10 &&
               (format == 0 || format == kNxm)) {
      channel_.uses_nxm = format == kNxm;
    } else {
      return Refuse(kNotPermitted, "format ", format, " is not supported");
    }
    return absl::OkStatus();
  }

  // Nicira's roles are numbered from kEqual, and have no generation.
  absl::Status TakeRole(const Message& message) {
    const bool nicira = message.type == Type::kNxRoleRequest;
    Reader in(message.body);
    const uint64_t role = uint64_t{in.U32()} + (nicira ? 1 : 0);
    const auto generation =
        nicira ? std::nullopt : std::optional(static_cast<uint64_t>(in.Number(12)));
    if (in.Overran()) return Refuse(kBadLength, "a role request is cut short");
    if (role > static_cast<int>(Role::kSecondary)) return Refuse(kBadRole, "there is no such role");
    ASSIGN_OR_RETURN(const uint64_t latest, member_.TakeRole(static_cast<Role>(role), generation));
    const auto taken = static_cast<uint32_t>(member_.GetRole());
    return Reply(message, nicira ? Type::kNxRoleReply : Type::kRoleReply, [&](Writer& out) {
      nicira ? out.U32(taken - 1) : out.U32(taken).Zeros(4).U64(latest);
    });
  }

  absl::Status FlushConnections(const Message& message) const {
    ASSIGN_OR_RETURN(const ConnectionQuery query, ConnectionQuery::Read(message));
    for (const ConnectionFilter& filter : query.Filters())
      RETURN_IF_ERROR(bridge_.GetSwitch().FlushConnections(filter).status());
    return absl::OkStatus();
  }

  const SessionOptions& options_;
  Bridge& bridge_;
  Stream& stream_;
  Channel channel_;
  Bridge::Member member_;
  Writes writes_;
  Notifier notifier_;
  uint16_t flags_ = 0;
  uint16_t miss_length_ = options_.is_service ? 0 : 128;  // Whatever it is, packet-ins are whole.
};

}  // namespace

absl::Status Serve(Stream& stream, Bridge& bridge, const SessionOptions& options) {
  ASSIGN_OR_RETURN(const Version version, Greet(stream, bridge.Settings().versions));
  if (!options.is_service) spdlog::info("{} <-> {}: connected", bridge.Name(), options.target);
  return Session(stream, bridge, options, version).Run();
}

}  // namespace flowtier::openflow
