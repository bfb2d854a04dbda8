#include "offload/bpf/base/inner_map.h"

#include <bpf/bpf.h>

#include <chrono>
#include <future>
#include <system_error>
#include <thread>

#include "datapath/base/posix.h"

namespace flowtier {
namespace {

absl::Status ChangeInnerMap(int outer, uint32_t index, bool fills, std::packaged_task<int()> call) {
  std::future<int> result = call.get_future();
  try {
    std::thread(std::move(call)).detach();
  } catch (const std::system_error& error) {
    return SystemError("start a thread to change a BPF map of maps", error.code().value());
  }
  uint32_t id;
  while (result.wait_for(std::chrono::microseconds(20)) != std::future_status::ready) {
    if ((bpf_map_lookup_elem(outer, &index, &id) == 0) == fills) return absl::OkStatus();
  }
  const int error = -result.get();
  return error == 0 ? absl::OkStatus() : SystemError("change a BPF map of maps", error);
}

}  // namespace

absl::Status SetInnerMap(int outer, uint32_t index, int inner) {
  const auto call = [=] { return bpf_map_update_elem(outer, &index, &inner, BPF_ANY); };
  return ChangeInnerMap(outer, index, /*fills=*/true, std::packaged_task<int()>(call));
}

absl::Status ClearInnerMap(int outer, uint32_t index) {
  const auto call = [=] { return bpf_map_delete_elem(outer, &index); };
  return ChangeInnerMap(outer, index, /*fills=*/false, std::packaged_task<int()>(call));
}

}  // namespace flowtier
