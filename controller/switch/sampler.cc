#include "controller/switch/sampler.h"

#include "controller/export/ipfix.h"
#include "controller/export/sflow.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/translate/stage_runner.h"

namespace flowtier {
namespace {

constexpr absl::Duration kPollPeriod = absl::Milliseconds(20);

absl::Duration IntervalOf(const ExportSpec& spec) {
  return absl::Seconds(spec.interval != 0 ? spec.interval : 10);
}

uint32_t IfindexOf(const Pipeline& pipeline, PortId id) {
  const Pipeline::Port* port = pipeline.FindPort(id);
  return port != nullptr ? port->ifindex : 0;
}

// Finds where such a packet would go now. A sample has no outer headers, so for a tunnel's that
// stays unknown.
void FindOutput(const Pipeline& pipeline, PortId in_port, std::string frame, Sample& sample) {
  Packet packet = {reinterpret_cast<uint8_t*>(frame.data()), static_cast<uint32_t>(frame.size())};
  FlowKey key;
  if (pipeline.FindPort(in_port)->tunnel || !packet.Parse(key)) return;
  key.in_port = htons(Raw(in_port));
  StageRunner runner;
  // TCP's windows have moved on since, so its header is left out.
  const Upcall upcall = {.key = key,
                         .transport = key.ip_proto != IPPROTO_TCP ? Upcall::TransportOf(packet)
                                                                  : absl::Span<const uint8_t>(),
                         .length = packet.length,
                         .runner = &runner,
                         .in_one_stage = true};
  runner.Start(pipeline.GetState(), upcall);
  const Verdict verdict = Translate(pipeline, upcall).verdict;
  sample.dropped = true;
  for (const Step& step : verdict.steps) {
    if (step.observes || step.target == Step::Target::kMeter) continue;
    const bool is_first = std::exchange(sample.dropped, false);
    sample.output = !is_first                            ? Sample::kSeveralOutputs
                    : step.target == Step::Target::kPort ? IfindexOf(pipeline, step.port)
                                                         : 0;
  }
}

}  // namespace

Sampler::Sampler(Guarded<Dataplane>& dataplane, PacketHub& hub)
    : dataplane_(dataplane), from_workers_(hub, [](const PacketInContext& context) {
        return context.action.reason == action::PacketInReason::kSample;
      }) {}

absl::StatusOr<std::unique_ptr<Sampler>> Sampler::Open(Guarded<Dataplane>& dataplane,
                                                       PacketHub& hub) {
  std::unique_ptr<Sampler> self(new Sampler(dataplane, hub));
  const auto take = [own = self.get()](const ft_sampled& record) {
    own->mutex_.AssertHeld();
    own->Take(record);
  };
  const MutexLock lock(self->mutex_);
  ASSIGN_OR_RETURN(self->ring_, SampleRing::Open(dataplane.Lock()->Maps(), take));
  return self;
}

void Sampler::Run(const Doorbell& stop) {
  const Doorbell& news = dataplane_.Lock()->ExportNews();
  for (bool going = true; going;) {
    news.Clear();
    const absl::Duration wait = Turn(/*last=*/false) ? kPollPeriod : absl::InfiniteDuration();
    going = WaitUnless(stop, wait, news.Fd(), from_workers_.Fd()).has_value();
  }
  Turn(/*last=*/true);
}

bool Sampler::Turn(bool last) {
  const MutexLock lock(mutex_);
  Drain();
  const absl::Time now = MonotonicNow();
  for (auto& [key, it] : exports_) {
    it.exporter->Flush();
    if (now < it.due && !last) continue;
    it.due = now + IntervalOf(it.spec);
    Report(it);
  }
  return !exports_.empty() || !listeners_.empty();
}

// An old pipeline would keep its rules in memory, so it is not kept.
void Sampler::Drain() {
  pipeline_ = dataplane_.Lock()->GetPipeline();
  FollowPipeline(MonotonicNow());
  ring_->Read();
  for (size_t i = 0; i < PacketHub::kQueuePackets; ++i) {
    const std::optional<PacketIn> packet = from_workers_.Next();
    if (!packet) break;
    Take(*packet);
  }
  pipeline_.reset();
}

void Sampler::FollowPipeline(absl::Time now) {
  std::map<ExportKey, Export> before = std::exchange(exports_, {});
  for (const auto& [name, bridge] : pipeline_->Bridges()) {
    for (const auto& [id, spec] : bridge.resources.OrDefault().exports) {
      const ExportKey key = {bridge.id, id};
      if (const auto old = before.find(key); old != before.end() && old->second.spec == spec) {
        exports_.insert(before.extract(old));
        continue;
      }
      std::unique_ptr<Exporter> exporter;
      if (spec.protocol == ExportSpec::Protocol::kIpfix) {
        exporter = std::make_unique<IpfixExporter>(spec);
      } else {
        exporter = std::make_unique<SflowExporter>(spec, now);
      }
      exports_.emplace(key,
                       Export{spec, name, std::move(exporter), now + IntervalOf(spec), Lost()});
    }
  }
  for (auto& [key, gone] : before) Report(gone);
}

void Sampler::Take(const ft_sampled& record) {
  if (record.kept < kEthHeaderBytes || record.packets == 0) return;
  Sample sample = {.start = {reinterpret_cast<const char*>(record.frame), record.kept},
                   .length = record.bytes / record.packets,
                   .domain = record.observer.domain,
                   .point = record.observer.point};
  if (record.vlan_tpid != 0) {
    const std::array tag = {record.vlan_tpid, record.vlan_tci};
    sample.start.insert(kMacPairBytes, reinterpret_cast<const char*>(tag.data()), kVlanTagBytes);
    if (record.packets == 1) sample.length += kVlanTagBytes;
  }
  // A buffer that is sure to be drawn stands for its own packets, and any other for more.
  const double chance = (record.observer.chance + 1.0) / (UINT32_MAX + 1.0);
  const double packets = std::max<double>(record.packets, 1 / chance);
  const auto port = static_cast<PortId>(record.in_port);
  if (record.observer.bridge == 0) return TakeFromPort(std::move(sample), port, packets);
  TakeFromAction(std::move(sample), port, {record.observer.bridge, record.observer.export_id},
                 Round(packets * chance));
}

void Sampler::Take(const PacketIn& packet) {
  const action::Sample& action = packet.context.sample;
  overflowed_ = packet.overflowed;
  TakeFromAction({.start = packet.frame.substr(0, FT_SAMPLE_BYTES),
                  .length = static_cast<uint32_t>(packet.frame.size()),
                  .domain = action.observation_domain,
                  .point = action.observation_point},
                 static_cast<PortId>(Raw(packet.context.in_port)),
                 {StableHash(packet.context.bridge), action.export_id}, 1);
}

void Sampler::TakeFromPort(Sample sample, PortId port, double packets) {
  if (pipeline_->FindPort(port) == nullptr) return;
  const Pipeline::Bridge& bridge = *pipeline_->FindPort(port)->bridge;
  std::optional<std::string> frame = sample.Parse();
  sample.time = absl::Now();
  sample.input = IfindexOf(*pipeline_, port);
  for (Listener& listener : listeners_) {
    if (listener.query.bridge.empty() || listener.query.bridge == bridge.name)
      listener.talkers.Add(sample, Round(packets));
  }
  for (auto& [key, it] : std::ranges::subrange(exports_.lower_bound({bridge.id, 0}),
                                               exports_.upper_bound({bridge.id, UINT32_MAX}))) {
    uint64_t times = it.spec.sampling != 0 ? Round(packets / it.spec.sampling) : 0;
    if (times != 0 && frame)
      FindOutput(*pipeline_, port, *std::exchange(frame, std::nullopt), sample);
    sample.domain = it.spec.observation_domain;
    sample.point = it.spec.observation_point;
    for (it.samples += times; times > 0; --times) it.exporter->Add(sample);
  }
}

void Sampler::TakeFromAction(Sample sample, PortId port, ExportKey key, uint64_t times) {
  const auto found = exports_.find(key);
  if (found == exports_.end() || found->second.spec.protocol != ExportSpec::Protocol::kIpfix)
    return;
  sample.Parse();
  sample.time = absl::Now();
  sample.input = IfindexOf(*pipeline_, port);
  for (found->second.samples += times; times > 0; --times) found->second.exporter->Add(sample);
}

// Tunnel ports share a device, and so have no interface index of their own.
void Sampler::Report(Export& it) {
  it.exporter->Report([&] {
    const auto is_wanted = [&](const PortConfig& port) {
      return port.spec.bridge == it.bridge && port.spec.options.kind != PortKind::kTunnel;
    };
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    dataplane->HarvestPorts(is_wanted, MonotonicNow());
    std::vector<InterfaceCounters> all;
    for (const PortView& port : dataplane->ViewPorts(is_wanted)) {
      if (port.state.ifindex == 0) continue;
      all.push_back({static_cast<uint32_t>(port.state.ifindex), port.IsEnabled(), port.state.up,
                     port.counts});
    }
    return all;
  });
}

uint64_t Sampler::Round(double count) {
  return static_cast<uint64_t>(count + std::uniform_real_distribution()(random_));
}

absl::StatusOr<std::vector<Talker>> Sampler::FindTalkers(const TalkersQuery& query,
                                                         absl::FunctionRef<void()> wait) {
  const Dataplane::SamplingWish wish = {query.bridge, query.one_in};
  absl::Status status;
  {
    const Guarded<Dataplane>::Access dataplane = dataplane_.Lock();
    dataplane->StartSampling(wish, MonotonicNow());
    status = dataplane->AwaitWithdrawals();
  }
  std::list<Listener>::iterator listener;
  {
    const MutexLock lock(mutex_);
    Drain();
    listener = listeners_.insert(listeners_.end(), {query});
    dataplane_.Lock()->ExportNews().Ring();
  }
  if (status.ok()) wait();
  std::list<Listener> done;
  {
    const MutexLock lock(mutex_);
    Drain();
    done.splice(done.end(), listeners_, listener);
  }
  dataplane_.Lock()->StopSampling(wish, MonotonicNow());
  RETURN_IF_ERROR(status);
  return done.front().talkers.Top(query.count);
}

ExportStatus Sampler::StatusOf(const ResourceKey& key) {
  const MutexLock lock(mutex_);
  const auto found = exports_.find({StableHash(key.bridge), key.id});
  if (found == exports_.end()) return {};
  const Export& it = found->second;
  return {it.samples, Lost() - it.lost_before, it.exporter->Error()};
}

}  // namespace flowtier
