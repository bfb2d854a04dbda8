// PcapFile: writes Ethernet frames in the format that tcpdump and Wireshark read.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_PCAP_FILE_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_PCAP_FILE_H_

#include <cstdio>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "flowtier/v1/capture.pb.h"

namespace flowtier::cli {

class PcapFile {
 public:
  // With "-", it is standard output. Only its owner may read a new file.
  static absl::StatusOr<PcapFile> Create(const std::string& path);

  void Add(const v1::CapturedFrame& frame);
  // Fails if anything so far could not be written: as CANCELLED if a pipe's reader has gone.
  absl::Status Flush();

 private:
  std::string name_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{nullptr, std::fclose};
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_PCAP_FILE_H_
