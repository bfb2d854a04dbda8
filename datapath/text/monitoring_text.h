// Mirrors and exports as text, in and out.

#ifndef FLOWTIER_DATAPATH_TEXT_MONITORING_TEXT_H_
#define FLOWTIER_DATAPATH_TEXT_MONITORING_TEXT_H_

#include <string>

#include "datapath/text/rule_text.h"

namespace flowtier::text {

// "mirror=1,port=vm1,output=probe".
absl::StatusOr<ResourceSpec> ParseMirror(absl::string_view text, const PortNames& ports);
std::string FormatMirror(const MirrorSpec& mirror);

// "export=1,ipfix,collector=192.0.2.9,sampling=1000".
absl::StatusOr<ResourceSpec> ParseExport(absl::string_view text);
std::string FormatExport(const ExportSpec& spec);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_MONITORING_TEXT_H_
