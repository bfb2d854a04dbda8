#include "datapath/model/shared_actions.h"

#include <array>

#include "absl/hash/hash.h"

namespace flowtier {

size_t HashOfActions(const Actions& actions) {
  size_t hash = 0;
  for (const Action& step : actions) {
    FieldValue value = 0;
    if (const auto* output = std::get_if<action::Output>(&step)) value = Raw(output->port);
    if (const auto* set = std::get_if<action::SetField>(&step)) value = set->bits.value;
    if (const auto* group = std::get_if<action::Group>(&step)) value = group->id;
    if (const auto* next = std::get_if<action::GotoTable>(&step)) value = next->table;
    if (const auto* next = std::get_if<action::Resubmit>(&step)) value = next->table.value_or(0);
    if (const auto* clause = std::get_if<action::Conjunction>(&step)) value = clause->id;
    if (const auto* move = std::get_if<action::Move>(&step)) value = move->to.Mask();
    hash = absl::HashOf(hash, step.index(), value);
  }
  return hash;
}

// Each thread remembers those that it met last, which takes no lock and no upkeep.
SharedActions::SharedActions(Actions actions) {
  if (actions.empty()) return;
  thread_local std::array<std::array<std::weak_ptr<const Actions>, 2>, 256> recent;
  auto& [newer, older] = recent[HashOfActions(actions) % recent.size()];
  for (const auto* known : {&newer, &older}) {
    list_ = known->lock();
    if (list_ != nullptr && *list_ == actions) return;
  }
  actions.shrink_to_fit();
  list_ = std::make_shared<const Actions>(std::move(actions));
  older = std::exchange(newer, list_);
}

}  // namespace flowtier
