// Converts between the API's messages and the datapath's types, for the daemon and its clients.
//
// Decoding checks everything that rule text would: what it returns is valid. Its errors are
// InvalidArgument, or NotFound for a port's name, and say which part of the message is at fault.
// Bridge names are the caller's business. Thread-safe.

#ifndef FLOWTIER_PROTO_CODEC_H_
#define FLOWTIER_PROTO_CODEC_H_

#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "datapath/model/resource.h"
#include "datapath/model/rule.h"
#include "flowtier/v1/rule.pb.h"
#include "flowtier/v1/write.pb.h"

namespace flowtier {

using ActionMessages = google::protobuf::RepeatedPtrField<v1::Action>;

// Gives the number of the port with a name.
using PortResolver = absl::FunctionRef<std::optional<PortNumber>(absl::string_view)>;

absl::StatusOr<PortNumber> DecodePort(const v1::PortRef& port, PortResolver resolve);
absl::StatusOr<Match> DecodeMatch(const v1::Match& match, PortResolver resolve);
absl::StatusOr<RuleSpec> DecodeRule(const v1::Rule& rule, PortResolver resolve);
absl::StatusOr<RuleFilter> DecodeSelector(const v1::RuleSelector& selector, PortResolver resolve);

// Each action by itself; ValidateActions checks them as a list.
absl::StatusOr<Actions> DecodeActions(const ActionMessages& actions, PortResolver resolve);

// The same as DecodeMatch for a flow's match, which may have any mask on any field. It
// checks no prerequisites, so it also suits PacketIn.fields, whose headers are in the frame.
absl::StatusOr<Match> DecodeFlowMatch(const v1::Match& match);

inline v1::Field EncodeField(Field field) {
  return static_cast<v1::Field>(Describe(field).api_number);
}

// The last `bytes` bytes, the most significant first, and back.
std::string EncodeAddress(FieldValue value, int bytes);
FieldValue DecodeAddress(absl::string_view bytes);

v1::Match EncodeMatch(const Match& match);
ActionMessages EncodeActions(const Actions& actions);
v1::Rule EncodeRule(const RuleSpec& rule);
// Into an empty message, which is much faster if that is on an arena.
void EncodeRule(const RuleSpec& rule, v1::Rule& message);
v1::RuleSelector EncodeSelector(const RuleFilter& filter);

// Unset if the entity is no resource. The bridge is as written, and empty for a zone.
struct ResourceRef {
  ResourceKind kind;
  std::string bridge;
  uint32_t id;
};
std::optional<ResourceRef> RefOf(const v1::Entity& entity);
v1::Entity EncodeRef(const ResourceRef& ref);  // Enough to delete it.
absl::StatusOr<ResourceSpec> DecodeResource(const v1::Entity& entity, PortResolver resolve);
v1::Entity EncodeResource(const ResourceSpec& spec, const std::string& bridge);

v1::EntityKind EncodeKind(ResourceKind kind);

// Fails, naming the place, if `message` or anything in it has a field or an enum value that this
// build does not know.
absl::Status RefuseUnknownFields(const google::protobuf::Message& message);

}  // namespace flowtier

#endif  // FLOWTIER_PROTO_CODEC_H_
