#include "controller/frontend/openflow/codec/errors.h"

#include <cstring>

#include "absl/strings/cord.h"

namespace flowtier::openflow {
namespace {

constexpr absl::string_view kCodeKey = "openflow-error";
constexpr uint16_t kNiciraErrorIn10 = 0xb0c2;

}  // namespace

absl::Status WithCode(absl::Status status, const ErrorCode& code) {
  if (!status.ok() && !HasCode(status))
    status.SetPayload(kCodeKey, absl::Cord(absl::string_view(reinterpret_cast<const char*>(&code),
                                                             sizeof(code))));
  return status;
}

bool HasCode(const absl::Status& status) { return status.GetPayload(kCodeKey).has_value(); }

void WriteError(std::string& out, Version version, const absl::Status& status,
                absl::string_view request) {
  ErrorCode error = kNotPermitted;
  if (const auto payload = status.GetPayload(kCodeKey))
    std::memcpy(static_cast<void*>(&error), std::string(*payload).data(), sizeof(error));
  ErrorCode::Numbers numbers = version == Version::k10 ? error.in_10 : error.later;
  if (version == Version::k13 && error.onf_in_13 != 0) numbers = {0, error.onf_in_13, kOnf};

  WriteMessage(out, version, Type::kError, Reader(request.substr(4)).U32(), [&](Writer& body) {
    const auto [type, code, experimenter] = numbers;
    if (experimenter == 0) {
      body.U16(type).U16(code);
    } else if (version == Version::k10) {
      body.U16(kNiciraErrorIn10).U16(0).U32(experimenter).U16(type).U16(code);
    } else {
      body.U16(kExperimenter).U16(code).U32(experimenter);
    }
    body.Bytes(request.substr(0, kLongestMessage - 24));
  });
}

}  // namespace flowtier::openflow
