#include "controller/frontend/grpc/unary_writes.h"

#include <grpcpp/impl/codegen/proto_utils.h>

#include "controller/config/errors.h"
#include "proto/known_fields.h"

namespace flowtier {
namespace {

constexpr size_t kMostBytesInBatch = 4096;  // Of one request.

}  // namespace

UnaryWrites::UnaryWrites(Service& service)
    : service_(service),
      batcher_(std::bind_front(&UnaryWrites::ServeBatch, this),
               std::bind_front(&UnaryWrites::ServeAlone, this)) {}

void UnaryWrites::Start(const grpc::ByteBuffer& request, Reply reply) {
  auto call = std::make_unique<Call>();
  call->bytes = request;
  call->reply = std::move(reply);
  grpc::Slice bytes;
  const bool suits_batch =
      request.Length() <= kMostBytesInBatch && request.DumpToSingleSlice(&bytes).ok() &&
      call->request->ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())) &&
      SurelyHasNoUnknownFields({reinterpret_cast<const char*>(bytes.begin()), bytes.size()}) &&
      Service::SuitsBatch(*call->request);
  suits_batch ? batcher_.Add(std::move(call)) : batcher_.AddAlone(std::move(call));
}

void UnaryWrites::ServeBatch(std::vector<CallPtr> calls) {
  std::vector<const v1::WriteRequest*> requests;
  requests.reserve(calls.size());
  for (const CallPtr& call : calls) requests.push_back(call->request);
  const auto replies = service_.WriteTogether(requests);
  for (size_t i = 0; i < calls.size(); ++i)
    replies[i] ? calls[i]->reply(*replies[i]) : batcher_.AddAlone(std::move(calls[i]));
}

void UnaryWrites::ServeAlone(const CallPtr& call) {
  const bool parsed =
      grpc::SerializationTraits<v1::WriteRequest>::Deserialize(&call->bytes, call->request).ok();
  call->reply(parsed ? service_.Write(*call->request)
                     : InvalidError("the request cannot be parsed"));
}

}  // namespace flowtier
