#include "controller/frontend/ovsdb/replica.h"

#include <algorithm>

namespace flowtier::ovsdb {
namespace {

// What a value such as ["set", [...]] wraps. Null if it is not of that kind.
const Json* Unwrap(const Json& value, const char* kind) {
  return value.is_array() && value.size() == 2 && value[0] == kind ? &value[1] : nullptr;
}

// A set of one may be just its atom.
void ForEachAtom(const Json& value, absl::FunctionRef<void(const Json&)> visit) {
  const Json* set = Unwrap(value, "set");
  if (set == nullptr) return visit(value);
  for (const Json& atom : *set) visit(atom);
}

std::optional<std::string> TextOf(const Json& atom) {
  const Json* uuid = Unwrap(atom, "uuid");
  const Json& plain = uuid != nullptr ? *uuid : atom;
  if (plain.is_string()) return plain.get<std::string>();
  return plain.is_number_integer() ? std::optional(plain.dump()) : std::nullopt;
}

}  // namespace

std::vector<std::string> Row::Strings(absl::string_view column) const {
  std::vector<std::string> strings;
  ForEachAtom(Raw(column), [&](const Json& atom) {
    if (std::optional<std::string> text = TextOf(atom)) strings.push_back(*std::move(text));
  });
  return strings;
}

std::vector<int64_t> Row::Integers(absl::string_view column) const {
  std::vector<int64_t> integers;
  ForEachAtom(Raw(column), [&](const Json& atom) {
    if (atom.is_number_integer()) integers.push_back(atom.get<int64_t>());
    if (atom.is_boolean()) integers.push_back(atom.get<bool>() ? 1 : 0);
  });
  return integers;
}

std::string Row::String(absl::string_view column) const {
  const std::vector<std::string> strings = Strings(column);
  return strings.empty() ? "" : strings.front();
}

std::optional<int64_t> Row::Integer(absl::string_view column) const {
  const std::vector<int64_t> integers = Integers(column);
  return integers.empty() ? std::nullopt : std::optional(integers.front());
}

StringMap Row::Map(absl::string_view column) const {
  StringMap map;
  const Json* pairs = Unwrap(Raw(column), "map");
  if (pairs == nullptr) return map;
  for (const Json& pair : *pairs) {
    if (pair.is_array() && pair.size() == 2)
      map[TextOf(pair[0]).value_or("")] = TextOf(pair[1]).value_or("");
  }
  return map;
}

bool Row::IsSet(absl::string_view column) const {
  if (const std::optional<int64_t> integer = Integer(column)) return *integer != 0;
  return !String(column).empty() || !Map(column).empty();
}

bool Replica::Update(const Json& tables, absl::FunctionRef<bool(const std::string&)> matters) {
  bool has_mattered = false;
  for (const auto& [table, updates] : tables.items()) {
    std::map<std::string, Json>& rows = tables_[table];
    for (const auto& [uuid, update] : updates.items()) {
      const Json& changed = Member(update, "old");
      const Json& columns = Member(update, "new");
      has_mattered |= !changed.is_object() || !columns.is_object();
      for (const auto& [column, old] : changed.items()) has_mattered |= matters(column);
      columns.is_object() ? void(rows[uuid] = columns) : void(rows.erase(uuid));
    }
  }
  return has_mattered;
}

std::optional<Row> Replica::Find(const std::string& table, const std::string& uuid) const {
  const auto rows = tables_.find(table);
  if (rows == tables_.end()) return std::nullopt;
  const auto row = rows->second.find(uuid);
  return row != rows->second.end() ? std::optional(Row(uuid, row->second)) : std::nullopt;
}

std::vector<Row> Replica::All(const std::string& table) const {
  std::vector<Row> all;
  if (const auto rows = tables_.find(table); rows != tables_.end()) {
    for (const auto& [uuid, columns] : rows->second) all.emplace_back(uuid, columns);
  }
  return all;
}

std::vector<Row> Replica::Follow(const Row& row, absl::string_view column,
                                 const std::string& table) const {
  std::vector<Row> rows;
  for (const std::string& uuid : row.Strings(column)) {
    if (std::optional<Row> found = Find(table, uuid)) rows.push_back(*std::move(found));
  }
  return rows;
}

Json SetOf(Json sorted) {
  return sorted.size() == 1 ? sorted[0] : Json::array({"set", std::move(sorted)});
}

}  // namespace flowtier::ovsdb
