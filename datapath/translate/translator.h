// Translator: one run of a packet through the tables. Each file here has the actions of one topic.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_TRANSLATOR_H_
#define FLOWTIER_DATAPATH_TRANSLATE_TRANSLATOR_H_

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "datapath/packet/membership.h"
#include "datapath/state/state.h"
#include "datapath/translate/context.h"
#include "datapath/translate/stage.h"

namespace flowtier {

class Translator {
 public:
  // All must outlive it.
  Translator(const Pipeline& pipeline, const Pipeline::Bridge& bridge, PortNumber in_port,
             const Upcall& packet);

  void Trace(std::vector<TableVisit>* trace) { trace_ = trace; }
  void Span(const FlowKey& region, Classifier::Overlaps& overlaps);
  void TurnOn(Pivot& pivot, const FlowKey& region);
  void MakeUncacheable(const char* why) {
    if (context_.uncacheable == nullptr) context_.uncacheable = why;
  }

  // Runs `actions`, and the tables that they lead to.
  Verdict Run(const Actions& actions, absl::Span<const PausedActions> continuation = {});
  Verdict Resume(const StagePtr& stage, const FlowKey& key);

  // Whether some table may have told the region's packets apart.
  bool Split() const { return split_; }
  bool MetCt() const { return met_ct_; }
  FirstFragment::Tracked TakeTracked() { return std::move(tracked_); }

 private:
  // As Open vSwitch's.
  static constexpr int kMostTurnsBack = 64;  // Within each other.
  static constexpr int kMostSearches = 4096;

  // These bound the stack, and the time.
  static constexpr int kMostNesting = 512;
  static constexpr int kMostActions = 1 << 15;

  // Where the running action list comes from.
  struct Place {
    const Pipeline::Bridge* bridge;
    int table = -1;
    const RulePtr* rule = nullptr;
    int turns_back = 0;
    bool paused = false;  // The rule only stands for the one that was paused.
  };

  // translator.cc
  Verdict Finish();
  void RunList(const Actions& actions);
  // With `may_miss`, a packet that no rule matches gets the bridge's TableMiss.
  void Search(uint8_t table, std::optional<PortNumber> in_port = std::nullopt,
              bool may_miss = false);
  void Miss(uint8_t table);
  void RunActionSet();
  void NoteSearch(uint8_t table);
  RulePtr Lookup(uint8_t table, const FlowKey& key, MetadataKey* read);
  RulePtr ReachPivot(const FlowKey& key);
  FlowKey DecideForRegion(const Classifier& table, const RulePtr* rule, const FlowKey& key,
                          const FlowKey& deciding);
  void Fork(absl::FunctionRef<void()> run);
  void EndCopy(TranslationContext::Headers original, size_t first_step);
  void CloseMeters(size_t first_step);
  void Refuse(DropReason reason);
  void GiveUp();
  void Send(PortNumber number);
  void Send(PortId id);
  const Rule* CurrentRule() const { return place_.rule != nullptr ? place_.rule->get() : nullptr; }

  // For `explain`. It costs nothing otherwise.
  void Note(absl::FunctionRef<std::string()> words) {
    if (trace_ != nullptr && !trace_->empty()) trace_->back().notes.push_back(words());
  }

  void Do(action::Output output);
  void Do(action::InPort hairpin);
  void Do(action::Flood flood);
  void Do(action::All all);
  void Do(action::Host host);
  void Do(const action::Controller& controller);
  void Do(action::GotoTable go) { Search(go.table, std::nullopt, /*may_miss=*/true); }
  void Do(action::Resubmit resubmit);
  void Do(const action::SetField& set) { context_.Write(set.bits); }
  void Do(action::Move move);
  void Do(action::OutputField output);
  void Do(action::DecTtl decrement);
  void Do(action::PushVlan push) { context_.PushVlan(push.tpid); }
  void Do(action::PopVlan /*pop*/) { context_.PopVlan(); }
  void Do(const action::Clone& clone);
  void Do(action::Conjunction /*never_run*/) {}
  void Do(action::Meter meter);
  void Do(action::Push push);
  void Do(action::Pop pop);
  void Do(const action::Note& /*note*/) {}
  void Do(action::CheckLength check);
  void Do(action::SetQueue queue) { context_.SetQueue(queue.id); }
  void Do(action::PopQueue /*pop*/) { context_.SetQueue(0); }
  void Do(const action::WriteActions& write);
  void Do(action::ClearActions /*clear*/) { context_.ActionSet().clear(); }

  // stages.cc
  bool Suspended() const { return frozen_ != nullptr || paused_; }
  bool MaySuspend();
  void Suspend(ft_operation operation,
               decltype(FrozenTranslation::subject) subject = std::monostate());
  FrozenPlace FreezePlace(bool with_rule) const;
  bool ThawPlace(const FrozenPlace& place);
  void Defer(decltype(Deferred::task) task, bool with_rule = false);
  void RunDeferred(absl::Span<const Deferred> deferred);
  ft_operation LookAgain(uint8_t key_from) const;
  void LeadToStage();
  void ShowTupleFrom(uint8_t depth);
  bool Reveal(const MetadataKey& bits);
  void RevealAll();
  void PrepareToRead(Field field, FieldValue mask);
  void PrepareFor(const Action& next);
  void FinishPause();

  // normal.cc
  void Do(action::Normal normal);
  bool IsForMulticastMac();
  void SendInVlan(PortId id, uint16_t vlan, bool from_access);

  // snooping.cc
  std::optional<std::vector<PortId>> Snoop(PortId in, uint16_t vlan);
  MembershipMessage::Kind LearnMemberships(const MulticastGroup& group, PortId in);

  // monitoring.cc
  void Do(action::Sample sample);
  void RunMirrors(PortId id, bool egress);
  bool MayCarryCopy(const Mirror& mirror);
  void SendToMirror(const Mirror& mirror, const Pipeline::Bridge& bridge);

  // groups.cc
  void Do(action::Group group);
  std::shared_ptr<const Group> FindGroup(uint32_t id) const;
  void Do(const action::Bundle& bundle);
  bool IsLive(PortNumber number);
  bool IsLive(const Bucket& bucket, int depth = 0);
  void Select(const Group& group);
  void ConsultEnds();
  ft_operation SelectOperation(const GroupSpec& group);
  bool WantsExactFlows(const Group& group) const;
  void RunBucket(uint32_t id, size_t index, uint8_t hash_from = 0,
                 std::optional<uint32_t> hash = std::nullopt);
  void NoBucket(const GroupSpec& group);

  // tracking.cc
  void Do(const action::Ct& ct);
  void Do(action::CtClear clear);
  ft_ct Encode(const action::Ct& ct);
  void SuspendForCt(action::Ct ct, const ft_ct& encoded);
  void TrackNow(const action::Ct& ct, const ft_ct& encoded);
  std::pair<Tuple, ft_role> ReadTuple();
  void ApplyNat(const Tuple& before, ft_role role, const Tuple& after);
  void FinishCt(const action::Ct& ct, uint16_t zone, uint32_t outcome, uint8_t depth,
                const FlowKey* details);

  // tunnels.cc
  bool EnterByTunnel(const TunnelSpec& tunnel);
  bool IsBfd(const Pipeline::Port& port);
  std::optional<IpAddress> RemoteFor(const TunnelSpec& tunnel);
  void SendByTunnel(PortId id, const TunnelSpec& tunnel);
  bool RefuseForgedTunnel(const Pipeline::Port* egress);
  bool MaySendOuterPackets(const Pipeline::Port& ingress, const Pipeline::Port* egress);
  bool IsOuterPacket();

  // learning.cc
  void Do(const action::Learn& learn);
  bool Learn(RuleSpec spec, size_t limit);

  const Pipeline& pipeline_;
  const Upcall& packet_;
  PortId ingress_{};  // Zero for a packet-out that has none.
  TranslationContext context_;
  Place place_;
  Verdict verdict_;
  Basis basis_;
  Registers registers_searched_{};  // As the last table saw them.
  Dependencies dependencies_;

  std::vector<uint64_t> mirrored_;  // The mirrors that have had their copy.

  int nesting_ = 0;
  int searches_ = 0;
  int actions_ = 0;
  bool list_ended_ = false;  // The innermost.
  bool stopped_ = false;     // This copy of the packet is dropped.
  bool gave_up_ = false;     // All are.
  bool met_ct_ = false;

  uint8_t depth_ = 0;                          // Of the stage that it is in.
  std::unique_ptr<FrozenTranslation> frozen_;  // Once it has stopped for the next.
  bool paused_ = false;  // The last step is a controller(pause), in this copy of the packet.
  std::vector<Deferred> deferred_;  // Since either.

  FirstFragment::Tracked tracked_;

  std::vector<TableVisit>* trace_ = nullptr;
  const FlowKey* region_ = nullptr;
  Classifier::Overlaps* overlaps_ = nullptr;
  bool split_ = false;
  Pivot* pivot_ = nullptr;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_TRANSLATOR_H_
