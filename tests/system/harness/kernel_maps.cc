#include "tests/system/harness/kernel_maps.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "datapath/base/posix.h"
#include "offload/bpf/libbpf.h"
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

template <typename Element>
Element Read(const Descriptor& map, uint32_t index) {
  Element element;
  if (bpf_map_lookup_elem(map.Get(), &index, &element) != 0) Must(SystemError("read a map"));
  return element;
}

}  // namespace

uint32_t TableId(pid_t daemon) { return MapInfo(OpenMap(daemon, "flows").Get()).id; }

bool MapExists(uint32_t id) { return static_cast<bool>(Descriptor(bpf_map_get_fd_by_id(id))); }

std::vector<std::vector<FlowKey>> ReadBuckets(pid_t daemon) {
  const Descriptor flows = OpenMap(daemon, "flows");
  std::vector<std::vector<FlowKey>> buckets(MapInfo(flows.Get()).max_entries);
  for (uint32_t i = 0; i < buckets.size(); ++i) {
    for (ft_link link = Read<ft_flow>(flows, i).first; link != 0;) {
      const auto flow = Read<ft_flow>(flows, i + link - 1);
      std::ranges::copy(flow.key, buckets[i].emplace_back().words);
      link = flow.next;
    }
  }
  return buckets;
}

}  // namespace flowtier
