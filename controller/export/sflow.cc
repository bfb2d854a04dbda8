#include "controller/export/sflow.h"

#include "datapath/base/clock.h"
#include "datapath/base/wire.h"

namespace flowtier {
namespace {

constexpr uint32_t kUnknownCounter = UINT32_MAX;

// A format, a length and the data, padded as XDR has it.
void WriteTagged(wire::Writer out, uint32_t format, auto write_data) {
  const size_t start = out.U32(format).U32(0).Size();
  write_data();
  out.Zeros((start - out.Size()) % 4).SetLength(start - 2, start);
}

}  // namespace

// The expanded formats have room for any interface index.
void SflowExporter::Add(const Sample& sample) {
  constexpr uint32_t kExpandedFlowSample = 3;
  constexpr uint32_t kRawHeader = 1;
  constexpr uint32_t kEthernet = 1;
  constexpr uint32_t kFcsBytes = 4;
  enum Output : uint8_t { kOne, kDiscarded, kSeveral };
  constexpr uint32_t kForUnknownReason = 256;
  const uint32_t sequence = ++sources_[sample.input].flows;
  std::string record;
  wire::Writer out(record);
  WriteTagged(out, kExpandedFlowSample, [&] {
    out.U32(sequence).U32(0).U32(sample.input);
    out.U32(spec_.sampling).U32(sequence * spec_.sampling).U32(0);  // The pool is an estimate.
    out.U32(kOne).U32(sample.input);
    if (sample.dropped) {
      out.U32(kDiscarded).U32(kForUnknownReason);
    } else if (sample.output == Sample::kSeveralOutputs) {
      out.U32(kSeveral).U32(0);
    } else {
      out.U32(kOne).U32(sample.output);
    }
    WriteTagged(out.U32(1), kRawHeader, [&] {
      const absl::string_view header = absl::string_view(sample.start).substr(0, sample.length);
      out.U32(kEthernet).U32(sample.length + kFcsBytes).U32(kFcsBytes);
      out.U32(header.size()).Bytes(header);
    });
  });
  Queue(record);
}

void SflowExporter::Report(CounterSource counters) {
  constexpr uint32_t kExpandedCounterSample = 4;
  constexpr uint32_t kGenericInterface = 1;
  constexpr uint32_t kEthernetType = 6;
  for (const InterfaceCounters& port : counters()) {
    const PortStatistics& counts = port.counts;
    std::string record;
    wire::Writer out(record);
    WriteTagged(out, kExpandedCounterSample, [&] {
      out.U32(++sources_[port.ifindex].counters).U32(0).U32(port.ifindex);
      WriteTagged(out.U32(1), kGenericInterface, [&] {
        out.U32(port.ifindex).U32(kEthernetType).U64(0).U32(0);  // Speed and duplex are unknown.
        out.U32((port.enabled ? 1 : 0) | (port.up ? 2 : 0));
        out.U64(counts.received.bytes)
            .U32(counts.received.packets)
            .U32(kUnknownCounter)
            .U32(kUnknownCounter);
        out.U32(counts.receive_drops).U32(counts.receive_errors).U32(kUnknownCounter);
        out.U64(counts.sent.bytes)
            .U32(counts.sent.packets)
            .U32(kUnknownCounter)
            .U32(kUnknownCounter);
        out.U32(counts.send_drops).U32(counts.send_errors).U32(1);  // A port is promiscuous.
      });
    });
    Queue(record);
  }
  Flush();
}

void SflowExporter::Queue(absl::string_view record) {
  if (waiting_.size() + record.size() > Collectors::kMessageBytes) Flush();
  waiting_.append(record.data(), record.size());
  ++waiting_count_;
}

void SflowExporter::Flush() {
  constexpr uint32_t kVersion = 5;
  if (waiting_count_ == 0) return;
  const IpAddress agent =
      spec_.agent ? *spec_.agent : collectors_.OwnAddress().value_or(IpAddress());
  std::string message;
  wire::Writer out(message);
  out.U32(kVersion).U32(agent.IsIpv4() ? 1 : 2).Bytes(agent.Bytes()).U32(spec_.id);
  out.U32(++sequence_).U32(absl::ToInt64Milliseconds(MonotonicNow() - started_));
  out.U32(std::exchange(waiting_count_, 0)).Bytes(std::exchange(waiting_, {}));
  collectors_.Send(message);
}

}  // namespace flowtier
