// SharedActions: a list of actions that cannot be changed. A million rules may have a handful of
// lists between them, so equal ones are usually one object.

#ifndef FLOWTIER_DATAPATH_MODEL_SHARED_ACTIONS_H_
#define FLOWTIER_DATAPATH_MODEL_SHARED_ACTIONS_H_

#include <cstddef>
#include <initializer_list>
#include <memory>

#include "datapath/model/action.h"

namespace flowtier {

// Only by what usually tells lists apart.
size_t HashOfActions(const Actions& actions);

class SharedActions {
 public:
  SharedActions() = default;
  SharedActions(Actions actions);  // NOLINT(google-explicit-constructor)
  SharedActions(std::initializer_list<Action> actions) : SharedActions(Actions(actions)) {}

  const Actions& operator*() const {
    static const auto* const kNone = new Actions();
    return list_ != nullptr ? *list_ : *kNone;
  }
  const Actions* operator->() const { return &**this; }
  operator const Actions&() const { return **this; }  // NOLINT(google-explicit-constructor)

  friend bool operator==(const SharedActions& a, const SharedActions& b) {
    return a.list_ == b.list_ || *a == *b;
  }

 private:
  std::shared_ptr<const Actions> list_;  // Null if it is empty.
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_SHARED_ACTIONS_H_
