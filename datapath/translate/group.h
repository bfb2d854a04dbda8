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
    uint64_t seed;    // For its lots; see bpf/shared/select.h.
    mutable SharedCounts counts;
  };

  // `name` must give the same for the same actions, whenever it is asked.
  Group(GroupSpec spec, absl::FunctionRef<uint64_t(const Actions&)> name);

  const GroupSpec& Spec() const { return spec_; }
  const std::deque<Member>& Members() const { return members_; }  // One for each bucket.

 private:
  GroupSpec spec_;
  std::deque<Member> members_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_GROUP_H_
