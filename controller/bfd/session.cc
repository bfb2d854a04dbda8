#include "controller/bfd/session.h"

#include <algorithm>
#include <utility>

namespace flowtier {
namespace {

constexpr uint32_t kSlowTxMs = 1000;  // While it is not up.

}  // namespace

void BfdSession::Configure(BfdSpec spec) {
  if (std::exchange(spec_, spec) == spec) return;
  polling_ = status_.IsUp();
  if (!polling_) agreed_ = spec;
  next_send_ = absl::InfinitePast();
}

void BfdSession::Receive(const BfdPacket& packet, absl::Time now) {
  using enum BfdState;
  const bool is_down = packet.state == kDown || packet.state == kAdminDown;
  if (packet.your_discriminator != discriminator_ && (packet.your_discriminator != 0 || !is_down))
    return;
  if (packet.min_rx_us < remote_.min_rx_us) next_send_ = now;
  remote_ = packet;
  heard_ = now;
  status_.remote_state = packet.state;
  status_.remote_diagnostic = packet.diagnostic;
  owes_final_ |= packet.poll;
  if (packet.final && std::exchange(polling_, false)) agreed_ = spec_;

  const BfdState state = status_.state;
  if (packet.state == kAdminDown ? state != kDown : packet.state == kDown && state == kUp) {
    Enter(kDown, BfdDiagnostic::kNeighborDown);
  } else if (state == kDown && packet.state == kDown) {
    Enter(kInit, status_.diagnostic);
  } else if (state == kDown ? packet.state == kInit : state == kInit && !is_down) {
    Enter(kUp, BfdDiagnostic::kNone);
  }
}

void BfdSession::Enter(BfdState state, BfdDiagnostic diagnostic) {
  status_.flaps += status_.IsUp() != (state == BfdState::kUp);
  status_.state = state;
  status_.diagnostic = diagnostic;
  polling_ = status_.IsUp();  // From now on it would send faster.
  agreed_ = spec_;
  next_send_ = absl::InfinitePast();
}

absl::Time BfdSession::Deadline() const {
  if (remote_.my_discriminator == 0) return absl::InfiniteFuture();
  const absl::Duration own = absl::Milliseconds(std::max(spec_.min_rx_ms, agreed_.min_rx_ms));
  return heard_ + remote_.multiplier * std::max(own, absl::Microseconds(remote_.min_tx_us));
}

absl::Time BfdSession::Due() const {
  if (owes_final_) return absl::InfinitePast();
  return remote_.min_rx_us == 0 ? Deadline() : std::min(Deadline(), next_send_);
}

std::optional<BfdPacket> BfdSession::Run(absl::Time now, double jitter) {
  if (now >= Deadline()) {
    remote_ = {.min_rx_us = 1};
    status_.remote_state = BfdState::kDown;
    if (status_.state != BfdState::kDown) Enter(BfdState::kDown, BfdDiagnostic::kExpired);
  }
  if (now < Due()) return std::nullopt;
  const uint32_t floor = status_.IsUp() ? 0 : kSlowTxMs;
  const bool final = std::exchange(owes_final_, false);
  if (!final) {
    const uint32_t own = std::max(std::min(spec_.min_tx_ms, agreed_.min_tx_ms), floor);
    next_send_ = now + std::max(absl::Milliseconds(own), absl::Microseconds(remote_.min_rx_us)) *
                           (0.75 + 0.15 * jitter);
  }
  return BfdPacket{.state = status_.state,
                   .diagnostic = status_.diagnostic,
                   .poll = polling_ && !final,
                   .final = final,
                   .multiplier = spec_.multiplier,
                   .my_discriminator = discriminator_,
                   .your_discriminator = remote_.my_discriminator,
                   .min_tx_us = 1000 * std::max(spec_.min_tx_ms, floor),
                   .min_rx_us = 1000 * spec_.min_rx_ms};
}

}  // namespace flowtier
