#include "tools/bench/controller/site.h"

#include <atomic>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/bench/spread.h"

namespace flowtier::bench {

absl::StatusOr<std::unique_ptr<Site>> Site::Start() {
  ASSIGN_OR_RETURN(lab::Namespace near, lab::Namespace::Create());
  ASSIGN_OR_RETURN(lab::Namespace far, lab::Namespace::Create());
  for (const lab::Namespace* ns : {&near, &far})
    RETURN_IF_ERROR(ns->SetSysctl("ipv6/conf/default/disable_ipv6", "1"));
  std::unique_ptr<Site> site(new Site(std::move(near), std::move(far)));
  ASSIGN_OR_RETURN(site->daemon_, lab::Daemon::Start(site->near_));
  ASSIGN_OR_RETURN(site->api_, Client::Connect(site->Address()));
  return site;
}

// If two ends had the same index, the kernel would take up to a second to notice their carrier.
absl::StatusOr<Site::Names> Site::AddVeths(const std::string& prefix, int count) const {
  static std::atomic<int> next_index = 100'000;
  Names names;
  std::vector<std::string> add;
  std::vector<std::string> up;
  for (int i = 1; i <= count; ++i) {
    const std::string& name = names.emplace_back(absl::StrCat(prefix, i));
    add.push_back(absl::StrFormat("link add %s index %d type veth peer name %s netns %d", name,
                                  next_index++, name, far_.tid()));
    up.push_back(absl::StrFormat("link set %s up", name));
  }
  RETURN_IF_ERROR(near_.Ip(add));
  RETURN_IF_ERROR(near_.Ip(up));
  RETURN_IF_ERROR(far_.Ip(up));
  absl::SleepFor(absl::Milliseconds(200));
  return names;
}

absl::Status Site::AddBridge(const std::string& bridge, const Names& ports) const {
  v1::WriteRequest request;
  request.add_updates()->mutable_upsert()->mutable_bridge()->set_name(bridge);
  for (const std::string& name : ports) {
    v1::Port& port = *request.add_updates()->mutable_insert()->mutable_port();
    port.set_name(name);
    port.set_bridge(bridge);
  }
  return api_->Write(request).status();
}

absl::StatusOr<std::vector<lab::FrameSocket>> Site::AddHosts(const std::string& bridge,
                                                             int count) const {
  ASSIGN_OR_RETURN(const Names names, AddVeths(bridge, count));
  RETURN_IF_ERROR(AddBridge(bridge, names));
  std::vector<lab::FrameSocket> sockets;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(lab::FrameSocket socket, lab::FrameSocket::Open(far_, name));
    sockets.push_back(std::move(socket));
  }
  return sockets;
}

absl::Status PutRules(const Client& api, const std::string& bridge, const std::string& text,
                      const std::string& owner) {
  ASSIGN_OR_RETURN(const std::vector<RuleLine> lines, ParseRuleFile(text, "rules"));
  v1::WriteRequest request;
  request.set_owner(owner);
  const auto make = [&](size_t index, v1::Update& update) {
    EncodeRule(lines[index].rule, *update.mutable_upsert()->mutable_rule());
    update.mutable_upsert()->mutable_rule()->set_bridge(bridge);
  };
  if (lines.size() != 1) return api.Write(request, lines.size(), make).status();
  make(0, *request.add_updates());
  return api.Write(request).status();
}

absl::Status Time(std::vector<double>& times, absl::FunctionRef<absl::Status()> work) {
  const absl::Time start = absl::Now();
  RETURN_IF_ERROR(work());
  times.push_back(absl::ToDoubleMilliseconds(absl::Now() - start));
  return absl::OkStatus();
}

std::string Summary(std::vector<double> values) {
  const Spread spread = SpreadOf(std::move(values));
  return absl::StrFormat("%.4g (%.3g-%.4g)", spread.median, spread.min, spread.max);
}

double Median(std::vector<double> values) { return SpreadOf(std::move(values)).median; }

std::vector<double> Ratios(const std::vector<double>& above, const std::vector<double>& below) {
  std::vector<double> ratios = above;
  for (size_t i = 0; i < ratios.size(); ++i) ratios[i] /= below[i];
  return ratios;
}

}  // namespace flowtier::bench
