#include "offload/bpf/base/libbpf.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cstdio>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "datapath/base/posix.h"

namespace flowtier {
namespace {

thread_local std::string* libbpf_text = nullptr;

int CollectLibbpfMessage(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level == LIBBPF_WARN && libbpf_text != nullptr && vasprintf(&text, format, arguments) >= 0) {
    libbpf_text->append(text);
    free(text);
  }
  return 0;
}

}  // namespace

LibbpfMessages::LibbpfMessages() {
  libbpf_set_print(CollectLibbpfMessage);
  libbpf_text = &text_;
}

LibbpfMessages::~LibbpfMessages() { libbpf_text = nullptr; }

absl::Status LibbpfMessages::Error(absl::string_view doing, int error) const {
  constexpr size_t kLongest = 1500;
  const absl::Status status = SystemError(doing, error);
  absl::string_view words = absl::StripAsciiWhitespace(text_);
  if (words.empty()) return status;
  if (words.size() > kLongest) words.remove_prefix(words.size() - kLongest);
  absl::ConsumePrefix(&words, "libbpf: Kernel error message: ");
  return {status.code(), absl::StrCat(status.message(), " (", words, ")")};
}

bpf_map_info MapInfo(int map) {
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  bpf_obj_get_info_by_fd(map, &info, &length);
  return info;
}

std::vector<uint64_t> ReadCounters(int map) {
  const bpf_map_info info = MapInfo(map);
  const bool per_cpu = info.type == BPF_MAP_TYPE_PERCPU_ARRAY;
  if (!per_cpu && info.type != BPF_MAP_TYPE_ARRAY) return {};
  const size_t each = (info.value_size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  std::vector<uint64_t> values(each * (per_cpu ? libbpf_num_possible_cpus() : 1));
  const uint32_t index = 0;
  if (bpf_map_lookup_elem(map, &index, values.data()) != 0) return {};
  for (size_t i = each; i < values.size(); ++i) values[i % each] += values[i];
  values.resize(each);
  return values;
}

}  // namespace flowtier
