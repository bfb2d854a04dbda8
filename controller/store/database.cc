#include "controller/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
#include "controller/config/errors.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr int64_t kApplicationId = 0x666c7472;  // "fltr".

// Gives a finished file its name, for good.
absl::Status Publish(const std::filesystem::path& draft, const std::filesystem::path& path) {
  const Descriptor file(open(draft.c_str(), O_RDONLY | O_CLOEXEC));
  const Descriptor directory(open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (fsync(file.Get()) == 0 && rename(draft.c_str(), path.c_str()) == 0 &&
      fsync(directory.Get()) == 0) {
    return absl::OkStatus();
  }
  return SystemError("write " + path.string());
}

std::filesystem::path DraftPath(const std::filesystem::path& path) {
  const std::string draft = path.string() + ".draft";
  for (const char* suffix : {"", "-journal", "-wal"}) unlink((draft + suffix).c_str());
  return draft;
}

}  // namespace

int64_t Database::Row::Number(int column) const { return sqlite3_column_int64(statement_, column); }

absl::string_view Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Closer::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void Database::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Database> Database::Open(const std::filesystem::path& path,
                                        absl::Span<const char* const> migrations) {
  // A file gets this name only once it is whole, so an empty one is damaged and not new.
  if (access(path.c_str(), F_OK) != 0) RETURN_IF_ERROR(Create(path, migrations));
  ASSIGN_OR_RETURN(Database self, Connect(path));
  ASSIGN_OR_RETURN(const int64_t application, self.Pragma("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const size_t version, self.Pragma("PRAGMA user_version"));
  if (application != kApplicationId) return self.Damaged("it is empty, or is not flowtier's");
  if (version > migrations.size()) {
    return absl::FailedPreconditionError(absl::StrCat(
        path.string(), " has format ", version, ", and this release reads up to ",
        migrations.size(),
        "; run a newer flowtierd, or move it and any -wal file away and put back the copy ",
        path.string(), ".v", migrations.size()));
  }
  RETURN_IF_ERROR(self.Verify());
  if (version < migrations.size()) {
    const std::filesystem::path copy = absl::StrCat(path.string(), ".v", version);
    const std::filesystem::path draft = DraftPath(copy);
    RETURN_IF_ERROR(self.Run("VACUUM INTO CAST(? AS TEXT)", {draft.string()}));
    RETURN_IF_ERROR(Publish(draft, copy));
    RETURN_IF_ERROR(self.Migrate(version, migrations));
  }
  RETURN_IF_ERROR(self.Execute("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216"));
  return self;
}

absl::Status Database::Create(const std::filesystem::path& path,
                              absl::Span<const char* const> migrations) {
  const std::filesystem::path draft = DraftPath(path);
  {
    ASSIGN_OR_RETURN(Database fresh, Connect(draft));
    RETURN_IF_ERROR(fresh.Migrate(0, migrations));
  }
  // That of a database which somebody has moved away. It has their latest writes.
  const std::string log = path.string() + "-wal";
  rename(log.c_str(), (log + ".orphan").c_str());
  return Publish(draft, path);
}

absl::StatusOr<Database> Database::Connect(const std::filesystem::path& path) {
  Database self;
  self.path_ = path;
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  self.connection_.reset(connection);
  if (result != SQLITE_OK) return self.Failure();
  // Closing must not write to a file that has been found wanting, so it writes only after a commit.
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  RETURN_IF_ERROR(self.Execute("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = FULL"));
  return self;
}

absl::StatusOr<int64_t> Database::Pragma(const char* sql) {
  int64_t value = 0;
  RETURN_IF_ERROR(Run(sql, {}, [&](const Row& row) {
    value = row.Number(0);
    return absl::OkStatus();
  }));
  return value;
}

absl::Status Database::Verify() {
  return Run("PRAGMA quick_check(1)", {}, [&](const Row& row) {
    return row.Bytes(0) == "ok" ? absl::OkStatus() : Damaged(row.Bytes(0));
  });
}

absl::Status Database::Migrate(size_t from, absl::Span<const char* const> migrations) {
  return Atomically([&] {
    for (const char* step : migrations.subspan(from)) RETURN_IF_ERROR(Execute(step));
    return Execute(absl::StrCat("PRAGMA application_id = ", kApplicationId,
                                "; PRAGMA user_version = ", migrations.size()));
  });
}

absl::Status Database::Execute(const std::string& script) {
  const int result = sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? absl::OkStatus() : Failure();
}

absl::Status Database::Run(const char* sql, std::initializer_list<Value> values,
                           absl::FunctionRef<absl::Status(const Row&)> visit) {
  sqlite3_stmt* statement = statements_[sql].get();
  if (statement == nullptr) {
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK)
      return Failure();
    statements_[sql].reset(statement);
  }
  const absl::Cleanup reset = [&] { sqlite3_reset(statement); };
  for (int position = 1; const Value& value : values) {
    if (value.is_bytes) {
      const char* bytes = value.bytes.empty() ? "" : value.bytes.data();  // Null would be NULL.
      sqlite3_bind_blob64(statement, position++, bytes, value.bytes.size(), SQLITE_STATIC);
    } else {
      sqlite3_bind_int64(statement, position++, value.number);
    }
  }
  int result;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) RETURN_IF_ERROR(visit(Row(statement)));
  return result == SQLITE_DONE ? absl::OkStatus() : Failure();
}

absl::Status Database::Atomically(absl::FunctionRef<absl::Status()> work, bool sync) {
  if (sync != syncs_) {
    RETURN_IF_ERROR(Execute(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"));
    syncs_ = sync;
  }
  RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  absl::Status status = work();
  if (status.ok()) status = Run("COMMIT");
  if (!status.ok()) {
    Run("ROLLBACK").IgnoreError();  // Some failures have done that already.
  } else {
    sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  }
  return status;
}

absl::Status Database::Sync() {
  sqlite3_file* log = nullptr;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
  if (log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK) return absl::OkStatus();
  return SystemError("write the log of " + path_.string());
}

absl::Status Database::Damaged(absl::string_view cause) const {
  return Error(
      absl::StatusCode::kDataLoss, "STORE_FAILED", path_.string(), " is damaged (", cause,
      "); move it and any -wal file away, and then restore a backup or start with nothing");
}

absl::Status Database::Failure() const {
  const int code = sqlite3_errcode(connection_.get());
  const char* words = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) return Damaged(words);
  if (code == SQLITE_FULL) {
    return Error(absl::StatusCode::kResourceExhausted, "DISK_FULL", "the disk that has ",
                 path_.string(), " is full");
  }
  return Error(absl::StatusCode::kInternal, "STORE_FAILED", "cannot use ", path_.string(), ": ",
               words);
}

}  // namespace flowtier
