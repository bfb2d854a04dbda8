// Scratch: one message after another in the same memory. A rule's message has some twenty parts,
// and allocating and freeing those one by one costs more than encoding them.

#ifndef FLOWTIER_PROTO_SCRATCH_H_
#define FLOWTIER_PROTO_SCRATCH_H_

#include <google/protobuf/arena.h>

#include <cstddef>
#include <optional>
#include <vector>

namespace flowtier {

template <typename Message>
class Scratch {
 public:
  // An empty message, which ends the one before.
  Message& Next() {
    const size_t needed = arena_ ? arena_->SpaceAllocated() : 0;
    arena_.reset();
    if (needed > block_.size()) block_.resize(needed + needed / 4);
    arena_.emplace(block_.data(), block_.size());
    return *google::protobuf::Arena::CreateMessage<Message>(&*arena_);
  }

 private:
  std::vector<char> block_;
  std::optional<google::protobuf::Arena> arena_;
};

}  // namespace flowtier

#endif  // FLOWTIER_PROTO_SCRATCH_H_
