#include "controller/frontend/grpc/unary_writes.h"

#include <google/protobuf/arena.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <array>
#include <optional>

#include "controller/config/errors.h"
#include "controller/frontend/grpc/errors.h"
#include "controller/frontend/grpc/stalls.h"
#include "datapath/base/status_macros.h"
#include "proto/known_fields.h"

namespace flowtier {
namespace {

constexpr size_t kMostBytesInBatch = 4096;  // Of one request.
// Beyond so many, the oldest one's call is ended. All the writes under way may reply at once.
constexpr int kMostUnreadReplies = 2 * Service::kMaxWrites;

}  // namespace

struct UnaryWrites::Call {
  // False if it is not for a batch, and then perhaps not parsed.
  bool ParseForBatch() {
    grpc::Slice slice;
    return bytes.Length() <= kMostBytesInBatch && bytes.DumpToSingleSlice(&slice).ok() &&
           request->ParseFromArray(slice.begin(), static_cast<int>(slice.size())) &&
           SurelyHasNoUnknownFields({reinterpret_cast<const char*>(slice.begin()), slice.size()}) &&
           Service::SuitsBatch(*request);
  }

  int64_t ParsedSize() const {
    return Service::kParsedGrowth * static_cast<int64_t>(bytes.Length());
  }

  grpc::ServerContext context;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder{&context};
  grpc::ByteBuffer bytes;
  bool replied = false;
  std::optional<Quota::Loan> loan;  // Of the request's memory, and then of a place for its reply.
  alignas(8) std::array<char, 2048> block;  // A rule's message has some twenty parts.
  google::protobuf::Arena arena{block.data(), block.size()};
  v1::WriteRequest* request = google::protobuf::Arena::CreateMessage<v1::WriteRequest>(&arena);
};

UnaryWrites::UnaryWrites(Service& service, Method& method, grpc::ServerCompletionQueue& queue,
                         Quota& quota, MayWrite may_write)
    : service_(service),
      method_(method),
      queue_(queue),
      quota_(quota),
      may_write_(std::move(may_write)),
      unread_replies_({.streams = kMostUnreadReplies}, absl::ZeroDuration()),
      batcher_(std::bind_front(&UnaryWrites::ServeBatch, this),
               [this](CallPtr call) {
                 const absl::StatusOr<v1::WriteResponse> result = ServeAlone(*call);
                 Reply(std::move(call), result);
               },
               {.calls = Service::kMaxWrites}),
      thread_(&UnaryWrites::Run, this) {
  AwaitCall();
}

// gRPC wants a queue to be shut down after its server, and to be given nothing more from then on.
UnaryWrites::~UnaryWrites() {
  all_replied_.wait();
  queue_.Shutdown();
}

void UnaryWrites::Run() {
  pthread_setname_np(pthread_self(), "ft-calls");
  void* tag = nullptr;
  for (bool ok; queue_.Next(&tag, &ok);) {
    CallPtr call(static_cast<Call*>(tag));
    if (call->replied) continue;
    if (ok) {
      AwaitCall();
      Start(std::move(call));
    } else {  // The server is shutting down.
      batcher_.Drain();
      all_replied_.count_down();
    }
  }
}

void UnaryWrites::AwaitCall() {
  auto* call = new Call;
  method_.RequestWrite(&call->context, &call->bytes, &call->responder, &queue_, &queue_, call);
}

void UnaryWrites::Start(CallPtr call) {
  if (const absl::Status status = Admit(*call); !status.ok()) return Reply(std::move(call), status);
  if (!call->ParseForBatch()) return StartAlone(std::move(call));
  if (!batcher_.Add(call)) Reply(std::move(call), TooManyWrites());
}

void UnaryWrites::StartAlone(CallPtr call) {
  if (!batcher_.AddAlone(call)) Reply(std::move(call), TooManyWrites());
}

absl::Status UnaryWrites::Admit(Call& call) {
  if (!may_write_(call.context)) return ReadOnly();
  // It never waits for its client, so nothing cancels it.
  return call.loan.emplace(quota_, nullptr).Take({.bytes = call.ParsedSize()}) ? absl::OkStatus()
                                                                               : TooManyBytes();
}

void UnaryWrites::ServeBatch(std::vector<CallPtr> calls, absl::FunctionRef<void()> stored) {
  std::vector<const v1::WriteRequest*> requests;
  requests.reserve(calls.size());
  for (const CallPtr& call : calls) requests.push_back(call->request);
  const auto replies = service_.WriteTogether(requests, stored);
  for (size_t i = 0; i < calls.size(); ++i)
    replies[i] ? Reply(std::move(calls[i]), *replies[i]) : StartAlone(std::move(calls[i]));
}

absl::StatusOr<v1::WriteResponse> UnaryWrites::ServeAlone(Call& call) {
  if (call.bytes.Length() > kMostBytesInBatch)
    RETURN_IF_ERROR(CheckRoomForWrite(call.ParsedSize()));
  if (!grpc::SerializationTraits<v1::WriteRequest>::Deserialize(&call.bytes, call.request).ok())
    return InvalidError("the request cannot be parsed");
  return service_.Write(*call.request);
}

void UnaryWrites::Reply(CallPtr call, const absl::StatusOr<v1::WriteResponse>& result) {
  grpc::ByteBuffer bytes;
  bool owns_buffer;
  const grpc::Status status = result.ok() ? grpc::SerializationTraits<v1::WriteResponse>::Serialize(
                                                *result, &bytes, &owns_buffer)
                                          : Finish(&call->context, result.status());
  call->bytes.Clear();
  call->arena.Reset();
  call->loan.emplace(unread_replies_, CancellerOf(call->context)).AwaitClientForGood();
  call->loan->Take({.streams = 1});  // There is always an older one to end.
  call->replied = true;
  auto& responder = call->responder;
  responder.Finish(bytes, status, call.release());
}

}  // namespace flowtier
