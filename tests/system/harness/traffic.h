// Numbered frames, and the far ends of a switch's ports, where they are sent and collected.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_TRAFFIC_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_TRAFFIC_H_

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include "tests/lab/frame_socket.h"
#include "tests/lab/namespace.h"
#include "tests/lab/veth.h"
#include "tests/system/harness/must.h"
#include "tools/frames/frames.h"

namespace flowtier {

// `on_host`, or `emulated` in the test VM, which is some twenty times slower.
int Scaled(int on_host, int emulated);

// The number in an environment variable, if that is set.
int FromEnvironment(const char* name, int otherwise);

// Appends `number` to the payload, and repeats it at the end of any padding. No action changes a
// frame's last four bytes, so it can be recognised wherever it comes out.
Frame Numbered(FrameSpec spec, uint32_t number);
uint32_t NumberOf(const Frame& frame);

// The text of a file in the source tree, which the test must have as data.
std::string ReadSource(const std::string& path);

// `spec` with a payload that makes the frame `bytes` long.
Frame Sized(FrameSpec spec, size_t bytes);

// A namespace at the far end of a veth, where the device is called eth0.
class Host {
 public:
  Host(const lab::Namespace& switch_ns, const lab::VethOptions& options);
  // Takes `far_end`, which is wired to `port`, out of the switch's namespace. It is silent.
  Host(const lab::Namespace& switch_ns, const std::string& port, const std::string& far_end);

  const lab::Namespace& ns() const { return ns_; }
  const std::string& port() const { return port_; }      // The switch's end.
  const std::string& device() const { return device_; }  // Its own.
  const lab::FrameSocket& socket() const { return socket_; }

  void Send(const Frame& frame, Caller caller = Caller()) const;
  Frame Receive(Caller caller = Caller()) const;

  // What has arrived so far, without waiting.
  std::vector<Frame> Drain() const;

 private:
  lab::Namespace ns_;
  std::string port_;
  std::string device_;
  lab::FrameSocket socket_;
};

// A frame on its way in or out.
struct PortFrame {
  int port;  // From 1.
  Frame frame;

  friend auto operator<=>(const PortFrame&, const PortFrame&) = default;
};

// One frame a line.
std::string FormatFrames(const std::vector<PortFrame>& frames);
void PrintTo(const PortFrame& frame, std::ostream* out);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_TRAFFIC_H_
