#include "datapath/state/state.h"

#include "datapath/base/status_macros.h"

namespace flowtier {

absl::StatusOr<std::unique_ptr<State>> State::Open(const Options& options, absl::Time now) {
  ASSIGN_OR_RETURN(MappedFile macs,
                   MappedFile::Open(options.directory.empty() ? "" : options.directory / "macs",
                                    {MacTable::kVersion, sizeof(MacEntry), options.tag}));
  return std::make_unique<State>(options.connections, std::move(macs), now);
}

}  // namespace flowtier
