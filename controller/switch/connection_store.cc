#include "controller/switch/connection_store.h"

#include <spdlog/spdlog.h>

#include <utility>

#include "datapath/base/status_macros.h"
#include "datapath/conntrack/migration.h"

namespace flowtier {
namespace {

void WarnOfLost(size_t connections) {
  if (connections != 0)
    spdlog::warn("{} connections are lost, for want of room (--max-connections)", connections);
}

}  // namespace

absl::StatusOr<ConnectionStore> ConnectionStore::Open(const std::filesystem::path& directory,
                                                      uint64_t tag, uint32_t capacity) {
  ConnectionStore self;
  self.version_1_ = directory / "connections";
  self.tag_ = tag;
  std::error_code no_file;
  self.has_version_1_ =
      std::filesystem::file_size(self.version_1_, no_file) > sizeof(MappedFile::Header) && !no_file;
  ASSIGN_OR_RETURN(self.file_,
                   MappedFile::Open(directory / "conntrack", {1, sizeof(uint64_t), tag}));
  for (const uint64_t id : self.file_.GetHeader().words) {
    std::optional<ConnectionMap> map = ConnectionMap::Find(id);
    if (!map) continue;
    if (!self.own_ && map->Rows()->header.shape.capacity == capacity) {
      self.own_ = std::move(map);
    } else if (!self.own_ || self.own_->Id() != id) {
      self.others_.push_back(*std::move(map));
    }
  }
  self.shape_ = self.own_ ? self.own_->Rows()->header.shape : ConnectionTable::ShapeFor(capacity);
  return self;
}

absl::Status ConnectionStore::Reserve(const BpfMaps& maps, ConnectionTable& table, absl::Time now) {
  if (table.Attached()) return absl::OkStatus();
  if (!own_) {
    ASSIGN_OR_RETURN(own_, ConnectionMap::Create(shape_));
  }
  RETURN_IF_ERROR(own_->Install(maps.ConnectionsMapFd()));
  table.Attach(own_->Rows(), now);
  WriteIds();
  ImportOthers(table, now);
  if (!has_version_1_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const size_t lost, ImportVersion1(version_1_, tag_, table, now));
  WarnOfLost(lost);
  return absl::OkStatus();
}

void ConnectionStore::FinishInheriting(const ConnectionTable& table, absl::Time now) {
  ImportOthers(table, now);
  others_.clear();
  WriteIds();
  std::error_code no_file;
  std::filesystem::remove(version_1_, no_file);
}

void ConnectionStore::ImportOthers(const ConnectionTable& table, absl::Time now) const {
  for (const ConnectionMap& other : others_) WarnOfLost(ImportTable(other.Rows(), table, now));
}

// From the last, so that a kill meanwhile leaves each id somewhere.
void ConnectionStore::WriteIds() {
  auto& ids = file_.GetHeader().words;
  for (size_t i = std::size(ids); i-- > 1;) ids[i] = i <= others_.size() ? others_[i - 1].Id() : 0;
  OrderStores();
  ids[0] = own_ ? own_->Id() : 0;
}

}  // namespace flowtier
