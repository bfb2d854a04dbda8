// For walks over more objects than the processor's caches hold.

#ifndef FLOWTIER_DATAPATH_BASE_PREFETCH_H_
#define FLOWTIER_DATAPATH_BASE_PREFETCH_H_

#include <cstddef>

namespace flowtier {

// How many objects ahead a simple walk should prefetch.
inline constexpr size_t kPrefetchDistance = 8;

template <typename T>
void Prefetch(const T* object, size_t bytes = sizeof(T)) {
  constexpr size_t kCacheLine = 64;
  const char* start = reinterpret_cast<const char*>(object);
  for (size_t offset = 0; offset < bytes; offset += kCacheLine) __builtin_prefetch(start + offset);
  __builtin_prefetch(start + bytes - 1);
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_PREFETCH_H_
