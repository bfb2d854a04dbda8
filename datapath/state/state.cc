#include "datapath/state/state.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<State>> State::Open(const Options& options, absl::Time now) {
  const auto open = [&](const char* name, uint32_t version, uint32_t record_bytes) {
    return MappedFile::Open(options.directory.empty() ? "" : options.directory / name,
                            {version, record_bytes, options.tag});
  };
  ASSIGN_OR_RETURN(MappedFile macs, open("macs", MacTable::kVersion, sizeof(MacEntry)));
  ASSIGN_OR_RETURN(MappedFile multicast,
                   open("multicast", MulticastTable::kVersion, sizeof(Membership)));
  return std::make_unique<State>(options.connections, std::move(macs), std::move(multicast), now);
}

}  // namespace flowtier
