// Replica: a copy of some tables of an OVSDB database (RFC 7047), and the notation of its values.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPLICA_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPLICA_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "controller/frontend/stream/json_rpc.h"

namespace flowtier::ovsdb {

using StringMap = std::map<std::string, std::string>;

// A column that is missing, or of another type, reads as empty. Valid until the replica changes.
class Row {
 public:
  Row(std::string uuid, const Json& columns) : uuid_(std::move(uuid)), columns_(&columns) {}

  const std::string& Uuid() const { return uuid_; }
  const Json& Raw(absl::string_view column) const { return Member(*columns_, column); }

  // References count as strings, and Booleans as integers.
  std::vector<std::string> Strings(absl::string_view column) const;
  std::vector<int64_t> Integers(absl::string_view column) const;
  std::string String(absl::string_view column) const;
  std::optional<int64_t> Integer(absl::string_view column) const;
  StringMap Map(absl::string_view column) const;  // With numbers in decimal.

  // Whether it has anything but nothing, zero, false or "".
  bool IsSet(absl::string_view column) const;

 private:
  std::string uuid_;
  const Json* columns_;
};

class Replica {
 public:
  // Takes a monitor's updates. Returns whether a row has come or gone, or a column that `matters`
  // has changed.
  bool Update(const Json& tables, absl::FunctionRef<bool(const std::string&)> matters);

  std::optional<Row> Find(const std::string& table, const std::string& uuid) const;
  std::vector<Row> All(const std::string& table) const;
  std::vector<Row> Follow(const Row& row, absl::string_view column, const std::string& table) const;

 private:
  std::map<std::string, std::map<std::string, Json>> tables_;
};

// Values as the server writes them, so that equal ones compare equal.
Json SetOf(Json sorted);
inline Json Nothing() { return SetOf(Json::array()); }
template <typename Value>
Json MapOf(const std::map<std::string, Value>& map) {
  Json pairs = Json::array();
  for (const auto& [key, value] : map) pairs.push_back(Json::array({key, value}));
  return Json::array({"map", std::move(pairs)});
}

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_REPLICA_H_
