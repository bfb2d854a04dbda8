#include "tests/system/harness/traffic.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"

namespace flowtier {
namespace {

lab::FrameSocket Connect(const lab::Namespace& switch_ns, const lab::Namespace& host,
                         const lab::VethOptions& options) {
  Must(lab::AddVeth(switch_ns, host, options));
  return Must(lab::FrameSocket::Open(host, options.device));
}

lab::FrameSocket Connect(const lab::Namespace& switch_ns, const lab::Namespace& host,
                         const std::string& port, const std::string& far_end) {
  Must(switch_ns.SetSysctl("ipv6/conf/" + port + "/disable_ipv6", "1"));
  Must(host.SetSysctl("ipv6/conf/default/disable_ipv6", "1"));
  Must(switch_ns.Ip(
      {absl::StrCat("link set ", far_end, " netns ", host.tid()), "link set " + port + " up"}));
  Must(host.Ip({"link set " + far_end + " promisc on up"}));
  return Must(lab::FrameSocket::Open(host, far_end));
}

}  // namespace

int Scaled(int on_host, int emulated) {
  return std::getenv("FLOWTIER_TEST_EMULATED") == nullptr ? on_host : emulated;
}

int FromEnvironment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

Frame Numbered(FrameSpec spec, uint32_t number) {
  spec.payload.append(reinterpret_cast<const char*>(&number), sizeof(number));
  if (spec.padding > 0) spec.padding = std::max(spec.padding, sizeof(number));
  Frame frame = BuildFrame(spec);
  std::memcpy(&frame[frame.size() - sizeof(number)], &number, sizeof(number));
  return frame;
}

uint32_t NumberOf(const Frame& frame) {
  uint32_t number = 0;
  std::memcpy(&number, &frame[frame.size() - sizeof(number)], sizeof(number));
  return number;
}

std::string ReadSource(const std::string& path) {
  std::ifstream file(path);
  if (!file) Must(absl::NotFoundError("cannot read " + path));
  return {std::istreambuf_iterator<char>(file), {}};
}

Frame Sized(FrameSpec spec, size_t bytes) {
  spec.payload.clear();
  spec.payload.resize(bytes - BuildFrame(spec).size());
  for (size_t i = 0; i < spec.payload.size(); ++i) spec.payload[i] = static_cast<char>(i % 251);
  return BuildFrame(spec);
}

Host::Host(const lab::Namespace& switch_ns, const lab::VethOptions& options)
    : ns_(Must(lab::Namespace::Create())),
      port_(options.port),
      device_(options.device),
      socket_(Connect(switch_ns, ns_, options)) {}

Host::Host(const lab::Namespace& switch_ns, const std::string& port, const std::string& far_end)
    : ns_(Must(lab::Namespace::Create())),
      port_(port),
      device_(far_end),
      socket_(Connect(switch_ns, ns_, port, far_end)) {}

void Host::Send(const Frame& frame, Caller caller) const { Must(socket_.Send(frame), caller); }

Frame Host::Receive(Caller caller) const { return Must(socket_.Receive(), caller); }

std::vector<Frame> Host::Drain() const {
  std::vector<Frame> frames;
  while (true) {
    absl::StatusOr<Frame> frame = socket_.Receive(absl::ZeroDuration());
    if (absl::IsDeadlineExceeded(frame.status())) return frames;
    frames.push_back(Must(std::move(frame)));
  }
}

std::string FormatFrames(const std::vector<PortFrame>& frames) {
  std::string text;
  for (const auto& [port, frame] : frames) {
    absl::StrAppend(&text, "  port ", port, ": ", Hex(frame), "\n");
  }
  return frames.empty() ? "  nothing\n" : text;
}

void PrintTo(const PortFrame& frame, std::ostream* out) { *out << "\n" << FormatFrames({frame}); }

}  // namespace flowtier
