// TranslationContext: the packet as the actions so far would have left it, the steps that send it
// so, and the bits of the original that have mattered on the way.
//
// Edits wait until an output needs them, so that they merge and those before a drop vanish.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_
#define FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_

#include <optional>
#include <string>

#include "bpf/shared/stage.h"
#include "datapath/translate/translate.h"

namespace flowtier {

class TranslationContext {
 public:
  // All that a clone leaves as it was.
  struct Headers {
    FlowKey actual;
    FlowKey seen;     // By tables. NAT and a later fragment's ports show only after `ct(table=)`.
    FlowKey written;  // The bits of `actual` that actions have set,
    FlowKey overwritten;  // and those of `seen`.
    MetadataKey metadata;

    // What differs from packet to packet of a wildcard flow comes from a stage, named by its depth.
    MetadataKey unknown;      // The bits of `metadata` that have yet to be fetched from there.
    uint8_t actual_from = 0;  // The addresses and ports that have not been written.
    uint8_t seen_from = 0;
    uint8_t marks_from = 0;  // The connection's fields.
    uint8_t hash_from = 0;   // dp_hash.

    std::string icmp_body;                  // Its start, from kIcmpBodyAt on.
    std::optional<uint16_t> translated_in;  // The zone whose NAT it has been through.
    bool ttl_lowered = false;               // By one, which the keys do not show.
    bool follows_first = false;  // A later fragment shows the transport fields of its first.

    Boxed<MetadataKey> hidden;           // The outer addresses that no flow could match on.
    std::optional<Field> tunnel_remote;  // Whichever destination was set last.

    std::vector<FieldValue> stack;
    Actions action_set;
    uint16_t queue = 0;
    bool observing = false;  // It is a mirror's copy.

    friend bool operator==(const Headers&, const Headers&) = default;
  };

  using Tags = absl::InlinedVector<Edit::Tag, FT_MAX_VLANS>;

  // All that it holds, less all that came from the one packet that it was made for.
  struct Frozen {
    Headers now;
    Steps steps;
    FlowKey dirty;
    FlowKey applied;
    std::optional<Tags> sent_tags;
    uint8_t sent_from = 0;
    uint16_t longest = kAnyLength;

    friend bool operator==(const Frozen&, const Frozen&) = default;
  };

  TranslationContext(const Upcall& packet, PortNumber in_port);

  static Headers Freeze(Headers headers);
  Frozen Freeze() const;

  // Goes on from there with the context's own packet, whose `key` this stage has matched.
  void Thaw(const Frozen& frozen, const ft_operation& operation, const FlowKey& key);
  Headers Thaw(const Headers& frozen) const;

  const Headers& Now() const { return now_; }
  MetadataKey& Metadata() { return now_.metadata; }
  std::vector<FieldValue>& Stack() { return now_.stack; }
  Actions& ActionSet() { return now_.action_set; }
  void SetQueue(uint16_t queue) { now_.queue = queue; }
  void Observe() { now_.observing = true; }
  std::string& IcmpBody() { return now_.icmp_body; }
  PortNumber InPort() const { return PortNumber{ntohs(now_.seen.in_port)}; }

  // Bits that an action has overwritten say nothing about the packet that arrived.
  void Consult(const FlowKey& bits) { consulted |= bits & ~now_.overwritten; }
  void ConsultActual(const FlowKey& bits) { consulted |= bits & ~now_.written; }

  // The stages whose tuple and whose mark the flow's key has.
  uint8_t KeyFrom() const { return key_from_; }
  bool KeyHasMark() const { return now_.marks_from == key_marks_from_; }
  bool Has(Prerequisite prerequisite);
  bool IsFragment();

  // Zero if the packet lacks the field. Only the bits of `mask` count as consulted.
  FieldValue Read(Field field, FieldValue mask);
  FieldValue Read(Field field) { return Read(field, Describe(field).AllOnes()); }
  FieldValue Read(Slice slice) { return Read(slice.field, slice.Mask()) >> slice.offset; }

  // Does nothing if the packet lacks the field.
  void Write(const FieldBits& bits);
  void SetInPort(PortNumber port) { Write({Field::kInPort, Raw(port), 0xffff}); }

  // Its addresses and any ports.
  FlowKey TupleBits();

  // For NAT: the first two change the packet alone, and the third lets tables see that.
  void Translate(Field field, FieldValue value, uint16_t zone);
  void TranslateAs(uint8_t depth, uint16_t zone);
  void Reparse();
  void FollowFirstFragment() { now_.follows_first = true; }
  // With a depth of zero, the connection's other fields are zero.
  void SetConnection(uint32_t state, uint16_t zone, uint8_t depth);
  void SetHashFrom(uint8_t depth);
  void Reveal(const MetadataKey& values, const MetadataKey& bits);
  void ForgetTranslation() { now_.translated_in.reset(); }

  void SetTunnel(const Boxed<MetadataKey>& hidden, std::optional<Field> remote = std::nullopt) {
    now_.hidden = hidden;
    now_.tunnel_remote = remote;
  }

  void LowerTtl() { now_.ttl_lowered = true; }
  void PushVlan(uint16_t tpid);
  void PopVlan();

  void Restore(Headers saved);
  void AddStep(Step step);

  // Consults what a tier needs to know of the packet to run steps that earlier stages have made.
  void ConsultForSteps();

  FlowKey consulted;
  Steps steps;
  const char* uncacheable = nullptr;  // For these two, see Dependencies.
  uint16_t longest = kAnyLength;

 private:
  static Tags TagsOf(const FlowKey& key);
  bool LacksPorts();  // As a later fragment.
  void TakeOverVlans();
  bool HasRetagged() const;
  void ShowTuple(uint8_t depth, const FlowKey& written, FlowKey& key) const;
  void NoteTunnelField(const FieldInfo& field, FieldValue written);
  void Change(const FieldInfo& field, FieldValue value, FieldValue mask);

  const Upcall& packet_;
  std::optional<Headers> arrived_;  // In a stage after the first.
  uint8_t key_from_ = 0;
  uint8_t key_marks_from_ = 0;
  uint32_t key_mark_ = 0;

  Headers now_;
  FlowKey dirty_;  // Written since the last step.

  // As the last step left the packet.
  FlowKey applied_;  // The bits that differ from the original, or may.
  Tags sent_tags_;
  std::string sent_body_;
  bool sent_lowered_ = false;
  uint8_t sent_from_ = 0;
};

inline constexpr char kReadsOuterAddress[] =
    "it depends on an outer address that its tunnel port leaves open, which only the daemon reads";
inline constexpr char kReadsDiscovery[] =
    "it depends on a neighbour discovery field, which only the daemon reads";

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_
