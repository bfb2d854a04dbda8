// The numbers of actions and instructions, for both directions.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTION_TYPES_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTION_TYPES_H_

#include <cstdint>

#include "datapath/model/action.h"

namespace flowtier::openflow {

// NOLINTBEGIN(performance-enum-size): each has the size that it has in a message.

// Both sets have these.
inline constexpr uint16_t kOutputAction = 0;

enum class Action10 : uint16_t { kStripVlan = 3, kEnqueue = 11 };

enum class Action13 : uint16_t {
  kPushVlan = 17,
  kPopVlan = 18,
  kSetQueue = 21,
  kGroup = 22,
  kDecTtl = 24,
  kSetField = 25,
  kCopyField = 28,
  kMeter = 29,
};

// Those that OpenFlow 1.3 has and the switch runs, for replies about features.
inline constexpr uint16_t kActions13[] = {kOutputAction, 17, 18, 21, 22, 23, 24, 25};

enum class NxAction : uint16_t {
  kResubmit = 1,
  kSetTunnel = 2,
  kSetQueue = 4,
  kPopQueue = 5,
  kMove = 6,
  kLoad = 7,
  kNote = 8,
  kSetTunnel64 = 9,
  kBundle = 12,
  kBundleLoad = 13,
  kResubmitTable = 14,
  kOutputField = 15,
  kLearn = 16,
  kDecTtl = 18,
  kController = 20,
  kDecTtlFor = 21,
  kWriteMetadata = 22,
  kPush = 27,
  kPop = 28,
  kSample = 29,
  kOutputField2 = 32,
  kLoad2 = 33,
  kConjunction = 34,
  kCt = 35,
  kNat = 36,
  kController2 = 37,
  kGroup = 40,
  kClone = 42,
  kCtClear = 43,
  kLearn2 = 45,
  kCheckLength = 49,
};

inline constexpr uint16_t kOnfCopyField = 3200;

enum class Instruction : uint16_t {
  kGotoTable = 1,
  kWriteMetadata,
  kWriteActions,
  kApplyActions,
  kClearActions,
  kMeter,
};

enum class ControllerProperty : uint16_t { kMaxLength, kId, kReason, kUserdata, kPause, kMeter };

enum NatFlag : uint16_t {
  kNatSource = 1,
  kNatDestination = 2,
  kNatPersistent = 4,
  kNatHash = 8,
  kNatRandom = 16
};
enum NatRange : uint16_t {
  kFirstIpv4 = 1,
  kLastIpv4 = 2,
  kFirstIpv6 = 4,
  kLastIpv6 = 8,
  kFirstPort = 16,
  kLastPort = 32
};
enum CtFlag : uint16_t { kCtCommit = 1, kCtForce = 2 };
enum LearnFlag : uint16_t { kDeleteLearned = 2, kWriteResult = 4 };

// NOLINTEND(performance-enum-size)

// Of the 16 bits that begin each part of a learn action. Its kind is above its width.
inline constexpr uint16_t kLearnWidth = 0x3ff;
inline constexpr int kLearnKindShift = 11;
inline constexpr uint16_t kLearnImmediate = 1 << 13;

inline constexpr PortNumber kInPortNumber{0xfff8};
inline constexpr PortNumber kTablePort{0xfff9};

// The actions that set one field, from before there was one for all.
struct FieldAction {
  uint16_t in_10;  // Zero if it has none.
  uint16_t in_13;
  Field field;
  uint8_t bytes;
  uint8_t shift;  // Of the field's bits within those.
};
inline constexpr FieldAction kFieldActions[] = {
    {1, 1, Field::kVlanVid, 2, 0}, {2, 2, Field::kVlanPcp, 1, 0}, {4, 3, Field::kEthSrc, 6, 0},
    {5, 4, Field::kEthDst, 6, 0},  {6, 5, Field::kIpv4Src, 4, 0}, {7, 6, Field::kIpv4Dst, 4, 0},
    {8, 7, Field::kIpDscp, 1, 2},  {0, 8, Field::kIpEcn, 1, 0},   {9, 9, Field::kTpSrc, 2, 0},
    {10, 10, Field::kTpDst, 2, 0}, {0, 23, Field::kIpTtl, 1, 0},
};

// OpenFlow's reasons begin with no_match, and the model's with action.
inline constexpr action::PacketInReason kPacketInReasons[] = {action::PacketInReason::kNoMatch,
                                                              action::PacketInReason::kAction,
                                                              action::PacketInReason::kInvalidTtl};

inline uint8_t NumberOf(action::PacketInReason reason) {
  return std::ranges::find(kPacketInReasons, reason) - kPacketInReasons;
}

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ACTION_TYPES_H_
