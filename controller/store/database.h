// Database: an SQLite file with a format version, in which a committed transaction survives a power
// loss. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_STORE_DATABASE_H_
#define FLOWTIER_CONTROLLER_STORE_DATABASE_H_

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"

struct sqlite3;
struct sqlite3_stmt;

namespace flowtier {

class Database {
 public:
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Number(int column) const;
    absl::string_view Bytes(int column) const;  // Good until the next row.
    std::string Text(int column) const { return std::string(Bytes(column)); }

   private:
    sqlite3_stmt* statement_;
  };

  // A number, or bytes. Values are never pasted into SQL.
  struct Value {
    Value(std::integral auto number) : number(static_cast<int64_t>(number)) {}
    Value(absl::string_view bytes) : bytes(bytes), is_bytes(true) {}
    Value(const std::string& bytes) : Value(absl::string_view(bytes)) {}

    int64_t number = 0;
    absl::string_view bytes;
    bool is_bytes = false;
  };

  // Step N of `migrations` is the SQL that takes version N to N + 1, and an empty database is at
  // version 0. Before it migrates a file, it keeps a copy as PATH.vN. A file that is damaged or
  // newer is left as it is.
  static absl::StatusOr<Database> Open(const std::filesystem::path& path,
                                       absl::Span<const char* const> migrations);

  // `sql` is a literal, and is prepared only once.
  absl::Status Run(
      const char* sql, std::initializer_list<Value> values = {},
      absl::FunctionRef<absl::Status(const Row&)> visit = [](const Row&) {
        return absl::OkStatus();
      });

  // Keeps all that `work` does, or none of it. Without `sync`, a power loss may undo it and those
  // after it, until one with `sync` or a call of Sync.
  absl::Status Atomically(absl::FunctionRef<absl::Status()> work, bool sync = true);
  absl::Status Sync();

  const std::filesystem::path& Path() const { return path_; }

  // For what only the caller can tell.
  absl::Status Damaged(absl::string_view cause) const;

 private:
  struct Closer {
    void operator()(sqlite3* database) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  static absl::Status Create(const std::filesystem::path& path,
                             absl::Span<const char* const> migrations);
  static absl::StatusOr<Database> Connect(const std::filesystem::path& path);
  absl::StatusOr<int64_t> Pragma(const char* sql);
  absl::Status Verify();
  absl::Status Migrate(size_t from, absl::Span<const char* const> migrations);
  absl::Status Execute(const std::string& script);
  absl::Status Failure() const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, Closer> connection_;
  absl::flat_hash_map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
  bool syncs_ = true;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STORE_DATABASE_H_
