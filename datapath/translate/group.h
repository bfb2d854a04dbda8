// Group: a group in force, in the form that translation runs.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_GROUP_H_
#define FLOWTIER_DATAPATH_TRANSLATE_GROUP_H_

#include <deque>
#include <memory>

#include "absl/functional/function_ref.h"
#include "datapath/model/resource.h"
#include "datapath/model/rule.h"

namespace flowtier {

class Group {
 public:
  struct Member {
    Actions actions;  // In the order in which they run.
    uint64_t seed;
    mutable SharedCounts counts;
  };

  // `name` must give the same for the same actions, whenever it is asked.
  Group(GroupSpec spec, absl::FunctionRef<uint64_t(const Actions&)> name);

  const GroupSpec& Spec() const { return spec_; }
  const std::deque<Member>& Members() const { return members_; }  // One for each bucket.

  // The bucket that a hash falls to, of those that are `live`. Each draws a lot from the hash and
  // its own seed, and the best wins, so a bucket that comes or goes moves no flow between the
  // others.
  std::optional<size_t> Select(uint64_t hash, absl::FunctionRef<bool(const Bucket&)> live) const;

 private:
  GroupSpec spec_;
  std::deque<Member> members_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_GROUP_H_
