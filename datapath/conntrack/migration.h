// Brings connections from a table of another version or size into the present one. One that is
// there already stays as it is, so a migration can be repeated. Both return how many connections
// they have found no room for.

#ifndef FLOWTIER_DATAPATH_CONNTRACK_MIGRATION_H_
#define FLOWTIER_DATAPATH_CONNTRACK_MIGRATION_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "datapath/conntrack/connection_table.h"

namespace flowtier {

// Version 1 was a MappedFile. Its connections get their whole timeouts again, since flows may have
// carried them since they were last written.
absl::StatusOr<size_t> ImportVersion1(const std::filesystem::path& path, uint64_t tag,
                                      const ConnectionTable& table, absl::Time now);

// From a table of this version, which programs may still be using.
size_t ImportTable(const ft_row* rows, const ConnectionTable& table, absl::Time now);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CONNTRACK_MIGRATION_H_
