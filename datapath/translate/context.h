// TranslationContext: the packet as the actions so far would have left it, the steps that send it
// so, and the bits of the original that have mattered on the way.
//
// Edits wait until an output needs them, so that they merge and those before a drop vanish.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_
#define FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_

#include <optional>
#include <string>

#include "datapath/translate/translate.h"

namespace flowtier {

class TranslationContext {
 public:
  // All that a clone leaves as it was.
  struct Headers {
    FlowKey actual;
    FlowKey seen;     // By tables. NAT and a later fragment's ports show only after `ct(table=)`.
    FlowKey written;  // The bits that actions have set.
    MetadataKey metadata;
    std::string icmp_body;                  // Its start, from kIcmpBodyAt on.
    std::optional<uint16_t> translated_in;  // The zone whose NAT it has been through.
    bool ttl_lowered = false;               // By one, which the keys do not show.
    bool follows_first = false;  // A later fragment shows the transport fields of its first.

    Boxed<MetadataKey> hidden;           // The outer addresses that no flow could match on.
    std::optional<Field> tunnel_remote;  // Whichever destination was set last.
  };

  TranslationContext(const Upcall& packet, PortNumber in_port);

  const Headers& Now() const { return now_; }
  MetadataKey& Metadata() { return now_.metadata; }
  std::string& IcmpBody() { return now_.icmp_body; }
  PortNumber InPort() const { return PortNumber{ntohs(now_.seen.in_port)}; }

  // Bits that an action has overwritten say nothing about the packet that arrived.
  void Consult(const FlowKey& bits) { consulted |= bits & ~now_.written; }
  bool Has(Prerequisite prerequisite);
  bool IsFragment();

  // Zero if the packet lacks the field. Only the bits of `mask` count as consulted.
  FieldValue Read(Field field, FieldValue mask);
  FieldValue Read(Field field) { return Read(field, Describe(field).AllOnes()); }
  FieldValue Read(Slice slice) { return Read(slice.field, slice.Mask()) >> slice.offset; }

  // Does nothing if the packet lacks the field.
  void Write(const FieldBits& bits);
  void SetInPort(PortNumber port) { Write({Field::kInPort, Raw(port), 0xffff}); }

  // For NAT: the first changes the packet alone, and the second lets tables see that.
  void Translate(Field field, FieldValue value, uint16_t zone);
  void Reparse();
  void FollowFirstFragment() { now_.follows_first = true; }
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

  FlowKey consulted;
  Steps steps;
  const char* uncacheable = nullptr;  // See Dependencies.

 private:
  using Tags = absl::InlinedVector<Edit::Tag, FT_MAX_VLANS>;

  static Tags TagsOf(const FlowKey& key);
  bool LacksPorts();  // As a later fragment.
  void TakeOverVlans();
  void NoteTunnelField(const FieldInfo& field, FieldValue written);
  void Change(const FieldInfo& field, FieldValue value, FieldValue mask);

  Headers now_;
  FlowKey dirty_;  // Written since the last step.

  // As the last step left the packet.
  FlowKey applied_;  // The bits that differ from the original, or may.
  Tags sent_tags_;
  std::string sent_body_;
  bool sent_lowered_ = false;
};

inline constexpr char kReadsOuterAddress[] =
    "it depends on an outer address that its tunnel port leaves open, which only the daemon reads";
inline constexpr char kReadsDiscovery[] =
    "it depends on a neighbour discovery field, which only the daemon reads";

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_CONTEXT_H_
