#include "datapath/state/state.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<State>> State::Open(const Options& options, absl::Time now) {
  const auto open = [&](const char* name, uint32_t version, uint32_t record_bytes) {
    return MappedFile::Open(options.directory.empty() ? "" : options.directory / name,
                            {version, record_bytes, options.tag});
  };
  ASSIGN_OR_RETURN(MappedFile connections,
                   open("connections", ConnectionTable::kVersion, sizeof(Connection)));
  ASSIGN_OR_RETURN(MappedFile macs, open("macs", MacTable::kVersion, sizeof(MacEntry)));
  return std::make_unique<State>(std::move(connections), std::move(macs), options.max_connections,
                                 now);
}

}  // namespace flowtier
