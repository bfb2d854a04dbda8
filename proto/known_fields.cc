#include "proto/known_fields.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "flowtier/v1/switch.pb.h"

namespace flowtier {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

// What a message may have, by field number.
struct Schema {
  struct Field {
    std::optional<WireFormatLite::WireType> wire_type;
    const Schema* message = nullptr;
    const google::protobuf::EnumDescriptor* values = nullptr;
  };
  std::vector<Field> fields;
};

const Schema& SchemaOf(const Descriptor& type, std::map<const Descriptor*, Schema>& known) {
  const auto [place, is_new] = known.try_emplace(&type);
  Schema& schema = place->second;
  for (int i = 0; is_new && i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    schema.fields.resize(std::max<size_t>(schema.fields.size(), field.number() + 1));
    schema.fields[field.number()] = {
        WireFormatLite::WireTypeForFieldType(static_cast<WireFormatLite::FieldType>(field.type())),
        field.message_type() != nullptr ? &SchemaOf(*field.message_type(), known) : nullptr,
        field.enum_type()};
  }
  return schema;
}

bool Follows(const Schema& schema, CodedInputStream& in) {
  while (const uint32_t tag = in.ReadTag()) {
    const size_t number = WireFormatLite::GetTagFieldNumber(tag);
    if (number >= schema.fields.size()) return false;
    const auto& [wire_type, message, values] = schema.fields[number];
    if (wire_type != WireFormatLite::GetTagWireType(tag)) return false;
    if (message == nullptr && values == nullptr) {
      if (!WireFormatLite::SkipField(&in, tag)) return false;
      continue;
    }
    uint32_t word;  // A length, or the value.
    if (!in.ReadVarint32(&word)) return false;
    if (values != nullptr) {
      if (values->FindValueByNumber(static_cast<int>(word)) == nullptr) return false;
      continue;
    }
    const CodedInputStream::Limit outer = in.PushLimit(static_cast<int>(word));
    if (!Follows(*message, in)) return false;
    in.PopLimit(outer);
  }
  return true;
}

}  // namespace

bool SurelyHasNoUnknownFields(absl::string_view write_request) {
  static auto* const kSchemas = new std::map<const Descriptor*, Schema>;
  static const Schema& kSchema = SchemaOf(*v1::WriteRequest::descriptor(), *kSchemas);
  CodedInputStream in(reinterpret_cast<const uint8_t*>(write_request.data()),
                      static_cast<int>(write_request.size()));
  return Follows(kSchema, in);
}

}  // namespace flowtier
