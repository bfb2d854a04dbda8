#include "datapath/conntrack/migration.h"

#include <array>

#include "bpf/shared/tracker.h"
#include "datapath/base/mapped_file.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

struct Version1Connection {
  ft_state State() const {
    constexpr uint8_t kBothWays = 3;
    if (tuples[0].IsIcmp()) return FT_ICMP;
    if (tuples[0].protocol == IPPROTO_UDP) return FT_UDP;
    if (tuples[0].protocol != IPPROTO_TCP) return FT_OTHER_PROTOCOL;
    if (fins == kBothWays) return FT_TIME_WAIT;
    if (fins != 0) return FT_CLOSE_WAIT;
    // Without a reply, it cannot be told whether it began with a SYN. This state allows for both.
    return reset != 0 ? FT_RESET : FT_ESTABLISHED;
  }

  uint64_t serial;
  int64_t used_ms;
  std::array<Tuple, 2> tuples;
  Tuple::Address label;
  uint32_t mark;
  uint8_t replied : 1;
  uint8_t assured : 1;
  uint8_t repeated : 1;
  uint8_t reset : 1;
  uint8_t fins : 2;  // A bit for each direction.
  uint8_t unused[11];
};
static_assert(sizeof(Tuple) == 40 && sizeof(Version1Connection) == 128);

// Of the context's `fresh`. Returns whether it is lost.
bool Import(ft_context& context) {
  return ft_search_index(&context, &context.fresh_tuples[0]) == 0 && ft_insert(&context) == 0;
}

}  // namespace

absl::StatusOr<size_t> ImportVersion1(const std::filesystem::path& path, uint64_t tag,
                                      const ConnectionTable& table, absl::Time now) {
  ASSIGN_OR_RETURN(MappedFile file, MappedFile::Open(path, {1, sizeof(Version1Connection), tag}));
  ft_context context{};
  table.Prepare(context, now);
  size_t lost = 0;
  for (const void* record : file.TakeInherited()) {
    const auto& old = *static_cast<const Version1Connection*>(record);
    const ft_marks marks = Marks{old.mark, old.label.Value()}.Shared();
    const uint64_t flags =
        (old.replied != 0 ? FT_REPLIED : 0) | (old.assured != 0 ? FT_ASSURED : 0) |
        (old.State() < FT_UDP ? FT_PICKED_UP | FT_RELEARNING : 0) | ft_label_flag(&marks);
    context.fresh = {.status = ft_used_at(old.State() | flags, context.now),
                     .mark = marks.mark,
                     .opened = static_cast<uint32_t>(old.used_ms >> FT_TICK_SHIFT),
                     .label = {marks.label[0], marks.label[1]}};
    for (const int reply : {0, 1}) {
      context.fresh_tuples[reply] = old.tuples[reply].Shared();
      if ((old.fins >> reply & 1) != 0) context.fresh.peers[reply].flags = FT_HAS_SENT_FIN;
    }
    lost += Import(context);
  }
  return lost;
}

// The old programs go on moving windows and finishing handshakes after the copy is made.
size_t ImportTable(const ft_row* rows, const ConnectionTable& table, absl::Time now) {
  const ft_table_shape& shape = rows->header.shape;
  ft_context context{};
  table.Prepare(context, now);
  size_t lost = 0;
  for (uint32_t entry = 1; entry <= shape.entries; ++entry) {
    const ft_connection& old = rows[ft_entry_row(&shape, entry)].connection;
    const uint64_t status = FT_LOAD(old.status);
    if (!ft_is_connection(status) || ft_is_closed(status)) continue;
    ft_connection& fresh = context.fresh = old;
    if (!ft_is_still(FT_LOAD(old.status), status)) continue;
    for (const bool reply : {false, true})
      ft_read_tuple(&fresh, reply, ft_first_word_of(&fresh).ipv6 != 0,
                    &context.fresh_tuples[reply]);
    fresh.status =
        (status & FT_OFFLOADED) != 0 ? ft_used_at(status ^ FT_OFFLOADED, context.now) : status;
    if (ft_state_of(status) < FT_SYN_RECEIVED) {
      fresh.status = (fresh.status & ~uint64_t{FT_STATE}) | FT_ESTABLISHED | FT_PICKED_UP;
    }
    if (ft_state_of(status) < FT_UDP) fresh.status |= FT_RELEARNING;
    ft_forget_windows(&fresh);
    lost += Import(context);
  }
  return lost;
}

}  // namespace flowtier
