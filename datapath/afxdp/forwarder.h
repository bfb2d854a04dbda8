// Forwarder: what a worker does with a packet. It finds or makes the packet's flow and runs its
// steps, and leaves receiving and sending to others. For one thread.

#ifndef FLOWTIER_DATAPATH_AFXDP_FORWARDER_H_
#define FLOWTIER_DATAPATH_AFXDP_FORWARDER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "datapath/afxdp/flow_cache.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "datapath/packet/packet.h"
#include "datapath/translate/counters.h"
#include "datapath/translate/mask_pool.h"
#include "datapath/translate/pipeline.h"
#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translate.h"

namespace flowtier {

// Carries new flows from the workers to the controller, which owns them from then on. Thread-safe.
class FlowInbox {
 public:
  // False if the controller is too far behind to take another.
  bool Offer(std::unique_ptr<CachedFlow> flow);

  // For a packet whose connection deserves a flow in flower. The controller takes these each round.
  void ReportHeavy(const FlowKey& key);
  std::vector<FlowKey> TakeHeavy();

  // Readable while there is something to take.
  int Fd() const { return doorbell_.Fd(); }
  std::vector<std::unique_ptr<CachedFlow>> Take();

 private:
  Mutex mutex_;
  std::vector<std::unique_ptr<CachedFlow>> flows_ ABSL_GUARDED_BY(mutex_);
  std::vector<FlowKey> heavy_ ABSL_GUARDED_BY(mutex_);
  Doorbell doorbell_;
};

// Takes a packet for a controller, or says why it cannot. Called by any worker.
using PacketInSink =
    std::function<std::optional<DropReason>(const PacketInContext&, absl::Span<const uint8_t>)>;

// What all forwarders share.
struct ForwarderContext {
  Counters& counters;
  PacketInSink packet_in;
  MaskPool masks;
  FlowInbox inbox;

  // While flows of an earlier pipeline may be left, a packet could meet one of those in one stage
  // and the new rules in the next. So no flow that has to do with stages is used or made.
  std::atomic<bool> revalidating = false;
};

// A received packet, with its key.
struct Arrival {
  // The packet needs kPacketHeadroom in front.
  Arrival(Packet received, PortId port, uint64_t place_in_order = 0)
      : packet(received), in_port(port), whole(packet.Parse(key)), order(place_in_order) {
    key.in_port = htons(Raw(port));
  }

  void SetTunnel(const ft_tunnel& outer) {
    tunnel = outer;
    key.tun_id = htonl(outer.key);
    key.tun_src = IpAddress::FromWords(outer.remote).IsIpv4() ? outer.remote[3] : 0;
  }

  Packet packet;
  FlowKey key;
  PortId in_port;
  bool whole;  // It has its Ethernet header.
  std::optional<ft_tunnel> tunnel;
  uint64_t order;  // As in a Sighting.
};

// What a packet-out does with its frame.
struct Injection {
  std::string bridge;
  PortNumber in_port = kNoPort;
  MetadataKey metadata;
  Actions actions;
  std::vector<PausedActions> continuation;
  std::vector<FieldValue> stack;
};

class Forwarder {
 public:
  class Output {
   public:
    // Sends the packet to the step's port or to the host. With `last`, it may keep the buffer.
    virtual void Send(const Step& step, const Packet& packet, bool last) = 0;

   protected:
    ~Output() = default;
  };

  Forwarder(int index, ForwarderContext& context, Output& output)
      : index_(index), context_(context), output_(output) {}

  // Applies to packets that miss the cache from now on. Cached flows stay until evicted.
  void SetPipeline(std::shared_ptr<const Pipeline> pipeline) { pipeline_ = std::move(pipeline); }
  void Evict(CachedFlow* flow) { cache_.Erase(flow); }

  // Makes forwarding these faster, since they then wait for memory together.
  void Expect(absl::Span<const Arrival> batch);
  void Forward(Arrival& arrival);

  // The packet needs kPacketHeadroom in front.
  void Inject(Packet packet, const Injection& how, uint64_t order = 0);

  // Those whose fate it has decided. Any thread may ask.
  uint64_t Packets() const { return packets_; }

 private:
  void CountPacket() {
    packets_.store(packets_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }
  // A packet's flow in one stage: a cached one, or else a new translation.
  struct Hop {
    explicit Hop(const FlowKey& stages_key) : key(stages_key) {}

    const Verdict& GetVerdict() const {
      if (cached != nullptr) return cached->GetFlow()->verdict;
      return flow != nullptr ? flow->verdict : fresh->verdict;
    }

    FlowKey key;
    CachedFlow* cached = nullptr;
    std::optional<Translation> fresh;
    FlowPtr flow;  // Once that has been made of it.
  };

  // Without `lent`, the packet's buffer is not the output's to keep.
  void Dispatch(Arrival& arrival, bool lent);
  void Traverse(Arrival& arrival, CachedFlow* first, bool lent);
  void FindPath(const Upcall& upcall, CachedFlow* first, bool use_stages);
  bool TranslateWhenReady(const Packet& packet, Upcall& upcall,
                          absl::FunctionRef<bool()> translate);
  std::vector<Fragments::Frame> RememberFirstFragment(const Packet& packet, const Upcall& upcall,
                                                      Translation& translation);
  std::optional<size_t> Confirm(StageRunner& runner, absl::Span<const Step> steps, uint32_t bytes,
                                bool& metered);
  absl::Span<const Step> CountPath(const Arrival& arrival, bool use_stages);
  void Run(absl::Span<const Step> steps, Arrival& arrival, bool lent);
  void AnswerIfTooBig(absl::Span<const Step> steps, const Arrival& arrival);
  void RunActions(Packet packet, const Injection& how, uint64_t order, bool lent);
  void RunSteps(absl::Span<const Step> steps, Packet& packet, PortId in_port, bool lent);
  void Sample(const PacketInContext& context, const Packet& packet, PortId in_port);
  bool SendInFragments(const Step& step, Packet packet);
  bool Admits(const Step& meter, uint32_t bytes) const;
  std::optional<DropReason> Undeliverable(const Step& step, const Packet& packet) const;

  const int index_;
  ForwarderContext& context_;
  Output& output_;
  std::shared_ptr<const Pipeline> pipeline_ = std::make_shared<Pipeline>();
  FlowCache cache_;
  std::minstd_rand random_{std::random_device()()};
  StageRunner runner_;
  std::vector<Hop> path_;  // Of the packet at hand.
  std::atomic<uint64_t> packets_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_AFXDP_FORWARDER_H_
