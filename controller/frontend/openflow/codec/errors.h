// OpenFlow's errors. A Status carries one beside its words, which go to the log.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ERRORS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ERRORS_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "controller/frontend/openflow/codec/protocol.h"

namespace flowtier::openflow {

struct ErrorCode {
  struct Numbers {
    uint32_t type;
    uint32_t code;
    uint32_t experimenter = 0;
  };

  Numbers in_10;  // Or the nearest that it has.
  Numbers later;
  uint32_t onf_in_13 = 0;  // For one that came with OpenFlow 1.4.
};

inline constexpr ErrorCode kHelloIncompatible = {{0, 0}, {0, 0}};
inline constexpr ErrorCode kBadVersion = {{1, 0}, {1, 0}};
inline constexpr ErrorCode kBadType = {{1, 1}, {1, 1}};
inline constexpr ErrorCode kBadMultipart = {{1, 2}, {1, 2}};
inline constexpr ErrorCode kBadExperimenter = {{1, 3}, {1, 3}};
inline constexpr ErrorCode kBadExperimenterType = {{1, 4}, {1, 4}};
inline constexpr ErrorCode kNotPermitted = {{1, 5}, {1, 5}};
inline constexpr ErrorCode kBadLength = {{1, 6}, {1, 6}};
inline constexpr ErrorCode kUnknownBuffer = {{1, 8}, {1, 8}};
inline constexpr ErrorCode kIsSecondary = {{1, 5}, {1, 10}};
inline constexpr ErrorCode kBadPort = {{1, 514, kNicira}, {1, 11}};
inline constexpr ErrorCode kBadPacket = {{1, 6}, {1, 12}};
inline constexpr ErrorCode kMultipartOverflow = {{1, 6}, {1, 13}};
inline constexpr ErrorCode kBadAction = {{2, 0}, {2, 0}};
inline constexpr ErrorCode kBadActionLength = {{2, 1}, {2, 1}};
inline constexpr ErrorCode kBadActionExperimenter = {{2, 2}, {2, 2}};
inline constexpr ErrorCode kBadActionExperimenterType = {{2, 3}, {2, 3}};
inline constexpr ErrorCode kBadOutPort = {{2, 4}, {2, 4}};
inline constexpr ErrorCode kBadArgument = {{2, 5}, {2, 5}};
inline constexpr ErrorCode kBadOutGroup = {{2, 9, kNicira}, {2, 9}};
inline constexpr ErrorCode kMatchInconsistent = {{1, 522, kNicira}, {2, 10}};
inline constexpr ErrorCode kBadSetField = {{1, 523, kNicira}, {2, 13}};
inline constexpr ErrorCode kBadSetArgument = {{1, 525, kNicira}, {2, 15}};
inline constexpr ErrorCode kUnknownInstruction = {{2, 257, kNicira}, {3, 0}};
inline constexpr ErrorCode kBadInstructionLength = {{2, 1}, {3, 7}};
inline constexpr ErrorCode kDuplicateInstruction = {{2, 257, kNicira}, {3, 9}, 2600};
inline constexpr ErrorCode kBadMatchType = {{1, 256, kNicira}, {4, 0}};
inline constexpr ErrorCode kBadMatchLength = {{1, 256, kNicira}, {4, 1}};
inline constexpr ErrorCode kBadWildcards = {{1, 262, kNicira}, {4, 5}};
inline constexpr ErrorCode kBadField = {{0, 263, kNicira}, {4, 6}};
inline constexpr ErrorCode kBadValue = {{1, 258, kNicira}, {4, 7}};
inline constexpr ErrorCode kBadMask = {{1, 259, kNicira}, {4, 8}};
inline constexpr ErrorCode kBadPrerequisite = {{1, 260, kNicira}, {4, 9}};
inline constexpr ErrorCode kDuplicateField = {{1, 261, kNicira}, {4, 10}};
inline constexpr ErrorCode kTableFull = {{3, 0}, {5, 1}};
inline constexpr ErrorCode kBadTable = {{5, 257, kNicira}, {5, 2}};
inline constexpr ErrorCode kOverlap = {{3, 1}, {5, 3}};
inline constexpr ErrorCode kFlowNotPermitted = {{3, 2}, {5, 4}};
inline constexpr ErrorCode kBadFlowCommand = {{3, 4}, {5, 6}};
inline constexpr ErrorCode kBadFlowFlags = {{3, 258, kNicira}, {5, 7}};
inline constexpr ErrorCode kGroupExists = {{6, 0, kNicira}, {6, 0}};
inline constexpr ErrorCode kInvalidGroup = {{6, 1, kNicira}, {6, 1}};
inline constexpr ErrorCode kOutOfGroups = {{6, 3, kNicira}, {6, 3}};
inline constexpr ErrorCode kUnknownGroup = {{6, 8, kNicira}, {6, 8}};
inline constexpr ErrorCode kChainedGroup = {{6, 9, kNicira}, {6, 9}};
inline constexpr ErrorCode kBadGroupType = {{6, 10, kNicira}, {6, 10}};
inline constexpr ErrorCode kBadGroupCommand = {{6, 11, kNicira}, {6, 11}};
inline constexpr ErrorCode kBadBucket = {{6, 12, kNicira}, {6, 12}};
inline constexpr ErrorCode kBadWatch = {{6, 13, kNicira}, {6, 13}};
inline constexpr ErrorCode kGroupNotPermitted = {{6, 14, kNicira}, {6, 14}};
inline constexpr ErrorCode kUnknownBucket = {{6, 15, kNicira}, {6, 15}};
inline constexpr ErrorCode kBucketExists = {{6, 16, kNicira}, {6, 16}};
inline constexpr ErrorCode kBadPortConfig = {{1, 5}, {7, 2}};
inline constexpr ErrorCode kBadTableConfig = {{1, 5}, {8, 1}};
inline constexpr ErrorCode kBadSwitchFlags = {{1, 5}, {10, 0}};
inline constexpr ErrorCode kStaleRole = {{1, 5}, {11, 0}};
inline constexpr ErrorCode kBadRole = {{1, 513, kNicira}, {11, 2}};
inline constexpr ErrorCode kMeterFailed = {{1, 5}, {12, 0}};
inline constexpr ErrorCode kMeterExists = {{1, 5}, {12, 1}};
inline constexpr ErrorCode kInvalidMeter = {{2, 5}, {12, 2}};
inline constexpr ErrorCode kUnknownMeter = {{1, 5}, {12, 3}};
inline constexpr ErrorCode kBadMeterCommand = {{1, 5}, {12, 4}};
inline constexpr ErrorCode kBadMeterFlags = {{1, 5}, {12, 5}};
inline constexpr ErrorCode kBadRate = {{1, 5}, {12, 6}};
inline constexpr ErrorCode kBadBand = {{1, 5}, {12, 8}};
inline constexpr ErrorCode kOutOfMeters = {{1, 5}, {12, 10}};
inline constexpr ErrorCode kOutOfBands = {{1, 5}, {12, 11}};
inline constexpr ErrorCode kTableFeaturesFixed = {{1, 5}, {13, 5}};
inline constexpr ErrorCode kBadProperty = {{13, 2, kNicira}, {14, 0}};
inline constexpr ErrorCode kMonitorExists = {{1, 517, kNicira}, {16, 1}};
inline constexpr ErrorCode kUnknownMonitor = {{1, 519, kNicira}, {16, 3}};
inline constexpr ErrorCode kBadMonitorCommand = {{1, 5}, {16, 4}};
inline constexpr ErrorCode kBadBundleId = {{1, 5}, {17, 2}, 2302};
inline constexpr ErrorCode kBundleExists = {{1, 5}, {17, 3}, 2303};
inline constexpr ErrorCode kBundleClosed = {{1, 5}, {17, 4}, 2304};
inline constexpr ErrorCode kOutOfBundles = {{1, 5}, {17, 5}, 2305};
inline constexpr ErrorCode kBadBundleType = {{1, 5}, {17, 6}, 2306};
inline constexpr ErrorCode kBadBundleFlags = {{1, 5}, {17, 7}, 2307};
inline constexpr ErrorCode kBadBundledLength = {{1, 5}, {17, 8}, 2308};
inline constexpr ErrorCode kBadBundledXid = {{1, 5}, {17, 9}, 2309};
inline constexpr ErrorCode kNotForBundles = {{1, 5}, {17, 10}, 2310};
inline constexpr ErrorCode kBundleTooLarge = {{1, 5}, {17, 12}, 2312};
inline constexpr ErrorCode kBundleFailed = {{1, 5}, {17, 13}, 2313};
inline constexpr ErrorCode kBadTlvCommand = {{1, 527, kNicira}, {0, 16, kNicira}};
inline constexpr ErrorCode kBadTlvLength = {{1, 528, kNicira}, {0, 17, kNicira}};
inline constexpr ErrorCode kBadTlvIndex = {{1, 529, kNicira}, {0, 18, kNicira}};
inline constexpr ErrorCode kTlvAlreadyMapped = {{1, 531, kNicira}, {0, 20, kNicira}};
inline constexpr ErrorCode kTlvNotMapped = {{1, 536, kNicira}, {0, 37, kNicira}};
inline constexpr ErrorCode kTlvInUse = {{1, 537, kNicira}, {0, 38, kNicira}};
inline constexpr ErrorCode kStaleContinuation = {{1, 534, kNicira}, {0, 35, kNicira}};

// Does nothing if it has a code already, or is no error.
absl::Status WithCode(absl::Status status, const ErrorCode& code);

bool HasCode(const absl::Status& status);

template <typename... Parts>
absl::Status Refuse(const ErrorCode& code, const Parts&... words) {
  return WithCode(absl::InvalidArgumentError(absl::StrCat(words...)), code);
}

// Appends the error message that answers `request`, which has at least a header.
void WriteError(std::string& out, Version version, const absl::Status& status,
                absl::string_view request);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_ERRORS_H_
