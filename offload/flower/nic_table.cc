#include "offload/flower/nic_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

namespace flowtier {
namespace {

constexpr absl::Duration kTrustFor = absl::Seconds(30);
constexpr size_t kMostShapes = 4096;

}  // namespace

absl::Status NicTable::HasRoom() const {
  return !capacity_ || flows_ < *capacity_ ? absl::OkStatus() : full_;
}

absl::Status NicTable::WorthOffering(const std::string& shape) const {
  const auto suspect = suspects_.find(shape);
  return suspect == suspects_.end() ? absl::OkStatus() : suspect->second.refusal;
}

void NicTable::Added(std::string shape) {
  if (++added_ == capacity_ && std::exchange(probing_, false)) capacity_.reset();
  most_added_ = std::max(most_added_, added_);
  suspects_.erase(shape);
  if (taken_.size() == kMostShapes) taken_.clear();
  taken_.insert(std::move(shape));
}

void NicTable::Withdrawn(bool was_added) {
  --flows_;
  added_ -= was_added;
}

absl::Status NicTable::FoundNoRoom(const std::string& shape, size_t ahead, const std::string& words,
                                   absl::Time now) {
  const bool is_new = !taken_.contains(shape);
  if (is_new && ahead < most_added_) {
    return absl::UnimplementedError(absl::StrCat("the driver refuses it: ", words));
  }
  if (is_new && !capacity_) {
    const absl::Status refusal = absl::UnavailableError(
        absl::StrCat("the driver refuses it, and has taken no flow like it: ", words));
    suspects_[shape] = {refusal, now};
    return refusal;
  }
  capacity_ = most_added_ = added_;
  probing_ = false;
  found_full_ = now;
  suspects_.clear();
  return full_ = absl::ResourceExhaustedError(
             absl::StrCat("the NIC's table is full, with ", added_, " flows (", words, ")"));
}

void NicTable::Age(absl::Time now) {
  absl::erase_if(suspects_, [&](const auto& each) { return now - each.second.since >= kTrustFor; });
  if (!capacity_ || probing_ || now - found_full_ < kTrustFor) return;
  probing_ = true;
  ++*capacity_;
}

}  // namespace flowtier
