#include "controller/frontend/grpc/errors.h"

#include "controller/config/errors.h"
#include "controller/frontend/grpc/service.h"

namespace flowtier {
namespace {

// The message travels in a trailer, percent-encoded, and clients refuse trailers above 8 KB.
constexpr size_t kMaxMessage = 2000;

std::string DefaultReason(const absl::Status& status) {
  return absl::IsInvalidArgument(status) ? "INVALID" : absl::StatusCodeToString(status.code());
}

}  // namespace

grpc::Status Finish(grpc::ServerContext* context, const absl::Status& result) {
  if (result.ok()) return grpc::Status::OK;
  WithReason(result, DefaultReason(result))
      .ForEachPayload([&](absl::string_view key, const absl::Cord& value) {
        context->AddTrailingMetadata(std::string(key), std::string(value));
      });
  return {static_cast<grpc::StatusCode>(result.code()),
          std::string(result.message().substr(0, kMaxMessage))};
}

absl::Status ReadOnly() {
  return Error(
      absl::StatusCode::kPermissionDenied, "READ_ONLY",
      "this client may only read; use the daemon's --listen address, as one of any --tls-writers");
}

absl::Status TooMany(int limit, absl::string_view what) {
  return Error(absl::StatusCode::kResourceExhausted, "LIMIT", "there are already ", limit, " ",
               what);
}

absl::Status TooManyStreams() { return TooMany(Service::kMaxStreams, "streams open"); }

absl::Status TooManyWrites() { return TooMany(Service::kMaxWrites, "such writes under way"); }

absl::Status TooManyBytes() {
  return Error(absl::StatusCode::kResourceExhausted, "LIMIT",
               "the writes and lists that are under way exceed ", Service::kMaxStreamedBytes >> 20,
               " MB");
}

}  // namespace flowtier
