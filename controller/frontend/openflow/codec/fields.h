// Fields as OXM and NXM name them, in matches and in actions. All follows from the field table.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_FIELDS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_FIELDS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "controller/frontend/openflow/codec/errors.h"
#include "controller/frontend/openflow/codec/protocol.h"
#include "datapath/model/match.h"

namespace flowtier::openflow {

// What begins an entry, and names a field in an action.
struct FieldHeader {
  static FieldHeader Read(Reader& in);
  // The identifier that Open vSwitch would send. OpenFlow 1.0 stands for NXM.
  static FieldHeader Of(Field field, Version version);
  void Write(Writer& out) const;

  bool Is(OxmId::Class of_class, uint8_t number) const {
    return oxm_class == of_class && field == number;
  }

  // Fails with this code, and the field's name, if it is not supported.
  absl::StatusOr<const FieldInfo*> Find(const ErrorCode& code) const;

  // The bits that the model has of a run of the field as OpenFlow counts it, and back.
  absl::StatusOr<Slice> SliceOf(size_t offset, size_t width) const;
  std::pair<uint16_t, uint16_t> OffsetAndWidthOf(Slice slice) const;

  // How far up the model's bits are in a value.
  int Shift() const;

  OxmId::Class oxm_class;
  uint8_t field;
  bool has_mask;
  uint8_t length;  // Of the value and any mask.
};

// The value and mask that follow a header.
absl::StatusOr<FieldBits> ReadBits(const FieldHeader& header, Reader& in, const ErrorCode& unknown);

// With its header. It has a mask if it needs one, or `always_masked`.
void WriteBits(Writer& out, const FieldBits& bits, Version version, bool always_masked = false);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_FIELDS_H_
