// The userspace path's parts, one at a time, without the kernel.

#include <benchmark/benchmark.h>

#include <map>

#include "datapath/afxdp/flow_cache.h"
#include "datapath/translate/test_pipeline.h"

namespace flowtier {
namespace {

uint32_t Scatter(uint32_t i) { return i * 2654435761U; }

void BM_Parse(benchmark::State& state, const FrameSpec& spec) {
  Frame frame = BuildFrame(spec);
  for (auto _ : state) {
    FlowKey key;
    Packet packet = {frame.data(), static_cast<uint32_t>(frame.size())};
    benchmark::DoNotOptimize(packet.Parse(key));
    benchmark::DoNotOptimize(key);
  }
}
BENCHMARK_CAPTURE(BM_Parse, ipv4, FrameSpec{});
BENCHMARK_CAPTURE(BM_Parse, two_tags_ipv6_extensions,
                  FrameSpec{.vlans = {{}, {}},
                            .src = "fd00::1",
                            .dst = "fd00::2",
                            .extensions = {IPPROTO_HOPOPTS, IPPROTO_DSTOPTS}});

struct Workload {
  Classifier table;
  std::vector<FlowKey> keys;  // One that matches each rule, shuffled.
};

// Rules for destination prefixes of `lengths` different lengths, up to 32, longest first.
const Workload& Prefixes(int rules, int lengths) {
  static auto* const kBuilt = new std::map<std::pair<int, int>, Workload>;
  Workload& load = (*kBuilt)[{rules, lengths}];
  if (!load.keys.empty()) return load;
  RuleSpec spec = Spec("ip actions=output:2");
  FlowKey key = KeyOf(BuildFrame({}));
  for (int i = 0; i < rules; ++i) {
    spec.priority = 32 - i % lengths;
    key.ipv4_dst = Scatter(i);
    spec.match.mask.ipv4_dst = htonl(~0U << (32 - spec.priority));
    spec.match.value.ipv4_dst = key.ipv4_dst & spec.match.mask.ipv4_dst;
    if (load.table.Find(spec.match, spec.priority) == nullptr) load.table.Insert(MakeRule(spec));
    load.keys.push_back(key);
  }
  std::ranges::shuffle(load.keys, std::mt19937(1));
  return load;
}

void Sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rules", "masks"})->ArgsProduct({{1'000, 1'000'000}, {1, 12}});
}

void BM_Classify(benchmark::State& state) {
  const Workload& load = Prefixes(state.range(0), state.range(1));
  size_t next = 0;
  for (auto _ : state) {
    FlowKey consulted;
    benchmark::DoNotOptimize(load.table.Lookup(load.keys[next], consulted));
    if (++next == load.keys.size()) next = 0;
  }
}
BENCHMARK(BM_Classify)->Apply(Sizes);

// What a write does: snapshots the table, and adds a rule to the copy.
void BM_ChangeOneRule(benchmark::State& state) {
  const Workload& load = Prefixes(state.range(0), state.range(1));
  const RulePtr rule = MakeRule(Spec("priority=99,ip,nw_dst=1.2.3.4 actions=drop"));
  for (auto _ : state) {
    Classifier copy = load.table;
    copy.Insert(rule);
    benchmark::DoNotOptimize(copy);
  }
}
BENCHMARK(BM_ChangeOneRule)->Apply(Sizes);

void BM_Translate(benchmark::State& state) {
  const auto pipeline = MakePipeline(
      {"in_port=1,ip actions=goto_table:1", "table=1,priority=2,tcp,tp_dst=22 actions=drop",
       "table=1,priority=1 actions=goto_table:2",
       "table=2,ip,nw_dst=10.0.0.0/24 actions=dec_ttl,mod_dl_dst:02:00:00:00:00:09,output:2"});
  const FlowKey key = KeyOf(BuildFrame({.proto = IPPROTO_TCP}));
  for (auto _ : state) benchmark::DoNotOptimize(Translate(*pipeline, key));
}
BENCHMARK(BM_Translate);

void BM_FlowCacheHit(benchmark::State& state) {
  FlowKey key = KeyOf(BuildFrame({}));
  const auto mask =
      std::make_shared<FlowKey>(Spec("in_port=1,ip,nw_dst=0.0.0.0 actions=drop").match.mask);
  const uint32_t count = state.range(0);
  FlowCache cache;
  std::vector<std::unique_ptr<CachedFlow>> flows;
  for (uint32_t i = 0; i < count; ++i) {
    key.ipv4_dst = i;
    flows.push_back(std::make_unique<CachedFlow>(std::make_shared<Flow>(Flow{key, mask}), 0, 0));
    cache.Insert(flows.back().get());
  }
  uint32_t next = 0;
  for (auto _ : state) {
    key.ipv4_dst = uint64_t{Scatter(++next)} * count >> 32;
    cache.Lookup(key)->Count(64);
  }
}
BENCHMARK(BM_FlowCacheHit)->ArgName("flows")->Arg(1)->Arg(1'000)->Arg(100'000);

}  // namespace
}  // namespace flowtier

BENCHMARK_MAIN();
