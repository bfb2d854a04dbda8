#include "tests/system/harness/kernel_maps.h"

#include <bpf/bpf.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "bpf/table/layout.h"
#include "datapath/base/posix.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/restart/count_note.h"
#include "tests/system/harness/must.h"

namespace flowtier {
namespace {

Descriptor OpenMap(pid_t daemon, const std::string& name) {
  for (const auto& file :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", daemon, "/fdinfo"))) {
    std::ifstream info(file.path());
    std::string word;
    while (info >> word && word != "map_id:") continue;
    if (uint32_t id = 0; info >> id) {
      Descriptor map(bpf_map_get_fd_by_id(id));
      if (MapInfo(map.Get()).name == name) return map;
    }
  }
  return Must<Descriptor>(absl::NotFoundError("the daemon has no map " + name));
}

}  // namespace

uint32_t TableId(pid_t daemon) { return MapInfo(OpenMap(daemon, "cpu_counters").Get()).id; }

bool MapExists(uint32_t id) { return static_cast<bool>(Descriptor(bpf_map_get_fd_by_id(id))); }

// An outcome has a note for each of several totals.
int CountSettledRules(const std::string& state_dir) {
  std::ifstream file(state_dir + "/tables", std::ios::binary);
  file.seekg(sizeof(MappedFile::Header));
  std::map<uint32_t, std::map<uint64_t, int>> notes;  // By map and offset.
  for (CountNote note; file.read(reinterpret_cast<char*>(&note), sizeof(note));) {
    if (note.total != 0) ++notes[note.counts.map_id][note.counts.Offset()];
  }
  int settled = 0;
  for (const auto& [id, offsets] : notes) {
    const Descriptor map(bpf_map_get_fd_by_id(id));
    const auto memory = Mapping::Create(MapInfo(map.Get()).value_size, map.Get());
    if (!memory.ok()) continue;  // Its entries have gone meanwhile.
    for (const auto& [offset, count] : offsets) {
      settled += count == 1 && memory->At<ft_totals>(offset)->more != 0 ? 1 : 0;
    }
  }
  return settled;
}

}  // namespace flowtier
