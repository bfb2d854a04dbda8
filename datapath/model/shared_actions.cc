#include "datapath/model/shared_actions.h"

#include "datapath/base/recent.h"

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
    hash = ft_mix(hash + step.index(), absl::Uint128Low64(value) + 3 * absl::Uint128High64(value));
  }
  return ft_mix(hash, 0);
}

SharedActions::SharedActions(Actions actions) {
  if (actions.empty()) return;
  const size_t hash = HashOfActions(actions);
  actions.shrink_to_fit();
  list_ = ShareWithRecent(std::move(actions), hash);
}

}  // namespace flowtier
