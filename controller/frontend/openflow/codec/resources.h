// Groups and meters, in and out.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RESOURCES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RESOURCES_H_

#include "controller/frontend/openflow/codec/mods.h"

namespace flowtier::openflow {

// A meter to put is valid. A group is checked once its buckets are all known.
absl::StatusOr<GroupMod> ReadGroupMod(const Message& message);
absl::StatusOr<MeterMod> ReadMeterMod(const Message& message);

// Entries of multipart replies.
void WriteGroup(Writer& out, const GroupSpec& group, Version version);
void WriteGroupFeatures(Writer& out, uint32_t most_groups);
void WriteMeter(Writer& out, const MeterSpec& meter);
void WriteMeterFeatures(Writer& out, uint32_t most_meters);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_RESOURCES_H_
