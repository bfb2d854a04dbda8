// Finds what a newer client put in a message and this build would overlook.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>
#include <google/protobuf/unknown_field_set.h>

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "proto/codec.h"

namespace flowtier {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::Reflection;

// The path is built on the way out, so that a message with nothing unknown costs no allocation.
struct Unknown {
  std::string what;
  std::string path;
};

constexpr int kSingular = -1;

std::optional<Unknown> FindUnknown(const Message& message);

// `field` is a message or an enum.
std::optional<Unknown> FindInValue(const Message& message, const Reflection& reflection,
                                   const FieldDescriptor& field, int index) {
  std::optional<Unknown> found;
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
    found = FindUnknown(index == kSingular ? reflection.GetMessage(message, &field)
                                           : reflection.GetRepeatedMessage(message, &field, index));
  } else {
    const int value = index == kSingular ? reflection.GetEnumValue(message, &field)
                                         : reflection.GetRepeatedEnumValue(message, &field, index);
    if (field.enum_type()->FindValueByNumber(value) == nullptr) {
      found = Unknown{absl::StrCat("unknown ", field.enum_type()->name(), " value ", value)};
    }
  }
  if (found) {
    found->path =
        absl::StrCat(field.name(), index == kSingular ? "" : absl::StrCat("[", index, "]"),
                     found->path.empty() ? "" : ".", found->path);
  }
  return found;
}

std::optional<Unknown> FindInField(const Message& message, const Reflection& reflection,
                                   const FieldDescriptor& field) {
  const FieldDescriptor::CppType type = field.cpp_type();
  if (type != FieldDescriptor::CPPTYPE_MESSAGE && type != FieldDescriptor::CPPTYPE_ENUM) {
    return std::nullopt;
  }
  if (!field.is_repeated()) {
    if (!reflection.HasField(message, &field)) return std::nullopt;
    return FindInValue(message, reflection, field, kSingular);
  }
  for (int i = 0, size = reflection.FieldSize(message, &field); i < size; ++i) {
    if (auto found = FindInValue(message, reflection, field, i)) return found;
  }
  return std::nullopt;
}

std::optional<Unknown> FindUnknown(const Message& message) {
  const Descriptor& type = *message.GetDescriptor();
  const Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Unknown{
        absl::StrCat("unknown field number ", unknown.field(0).number(), " in ", type.name())};
  }
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor* field = type.field(i);
    // A oneof's members are consecutive, and only the one that is set needs a look.
    if (const auto* oneof = field->real_containing_oneof()) {
      i += oneof->field_count() - 1;
      field = reflection.GetOneofFieldDescriptor(message, oneof);
      if (field == nullptr) continue;
    }
    if (auto found = FindInField(message, reflection, *field)) return found;
  }
  return std::nullopt;
}

}  // namespace

absl::Status RefuseUnknownFields(const Message& message) {
  const std::optional<Unknown> found = FindUnknown(message);
  if (!found) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(found->path, found->path.empty() ? "" : ": ",
                                                 found->what,
                                                 "; the client may be newer than the daemon"));
}

}  // namespace flowtier
