// Site: a daemon in a namespace of its own, and veths whose far ends are all in another.

#ifndef FLOWTIER_TOOLS_BENCH_CONTROLLER_SITE_H_
#define FLOWTIER_TOOLS_BENCH_CONTROLLER_SITE_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/lab/daemon.h"
#include "tests/lab/frame_socket.h"
#include "tools/client/client.h"

namespace flowtier::bench {

class Site {
 public:
  using Names = std::vector<std::string>;

  static absl::StatusOr<std::unique_ptr<Site>> Start();

  const lab::Namespace& Near() const { return near_; }
  const lab::Namespace& Far() const { return far_; }
  const Client& Api() const { return *api_; }
  std::string Address() const { return daemon_->address(); }

  // They are PREFIX1 and so on, at both ends.
  absl::StatusOr<Names> AddVeths(const std::string& prefix, int count) const;
  // In one write, numbered from 1.
  absl::Status AddBridge(const std::string& bridge, const Names& ports) const;
  // Both, for a bridge of that name. Returns a socket at each far end.
  absl::StatusOr<std::vector<lab::FrameSocket>> AddHosts(const std::string& bridge,
                                                         int count) const;

 private:
  Site(lab::Namespace near, lab::Namespace far) : near_(std::move(near)), far_(std::move(far)) {}

  const lab::Namespace near_;
  const lab::Namespace far_;
  std::optional<lab::Daemon> daemon_;
  std::optional<Client> api_;
};

// One write of rule text.
absl::Status PutRules(const Client& api, const std::string& bridge, const std::string& text,
                      const std::string& owner = "");

// Runs `work`, and adds how many milliseconds it took.
absl::Status Time(std::vector<double>& times, absl::FunctionRef<absl::Status()> work);

// "median (least-most)".
std::string Summary(std::vector<double> values);
double Median(std::vector<double> values);
// Of the values of each round.
std::vector<double> Ratios(const std::vector<double>& above, const std::vector<double>& below);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_CONTROLLER_SITE_H_
