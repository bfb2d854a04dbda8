// Reads and writes messages whose numbers are big-endian.

#ifndef FLOWTIER_DATAPATH_BASE_WIRE_H_
#define FLOWTIER_DATAPATH_BASE_WIRE_H_

#include <endian.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"

namespace flowtier::wire {

constexpr size_t PaddedTo8(size_t bytes) { return (bytes + 7) / 8 * 8; }

// Past the end it gives zeros and remembers that, so a caller checks once for a whole structure.
class Reader {
 public:
  explicit Reader(absl::string_view bytes) : rest_(bytes) {}

  bool Done() const { return rest_.empty(); }
  bool Overran() const { return overran_; }
  size_t Left() const { return rest_.size(); }

  [[gnu::always_inline]] absl::string_view Bytes(size_t count) {
    overran_ |= count > rest_.size();
    const char* const start = rest_.data();
    const size_t there = std::min(count, rest_.size());
    rest_ = {start + there, rest_.size() - there};
    return {start, there};
  }
  absl::string_view Rest() { return Bytes(Left()); }
  void Skip(size_t count) { Bytes(count); }

  // Keeps the low 128 bits.
  absl::uint128 Number(size_t bytes) {
    if (bytes == sizeof(uint32_t)) return U32();
    if (bytes == sizeof(uint64_t)) return U64();
    absl::uint128 value = 0;
    for (const uint8_t byte : Bytes(bytes)) value = value << 8 | byte;
    return value;
  }
  uint8_t U8() { return Fixed<uint8_t>(); }
  uint16_t U16() { return be16toh(Fixed<uint16_t>()); }
  uint32_t U32() { return be32toh(Fixed<uint32_t>()); }
  uint64_t U64() { return be64toh(Fixed<uint64_t>()); }

  // Some bytes, and the padding that takes `before` bytes and them to a multiple of 8.
  absl::string_view Padded(size_t count, size_t before = 0) {
    const absl::string_view bytes = Bytes(count);
    Skip(PaddedTo8(before + count) - before - count);
    return bytes;
  }

  // A type and a length that counts both, as actions, instructions and properties begin.
  struct Tlv;
  inline Tlv NextTlv();

 private:
  template <typename Integer>
  [[gnu::always_inline]] Integer Fixed() {
    Integer value = 0;
    if (const absl::string_view bytes = Bytes(sizeof(value)); bytes.size() == sizeof(value))
      std::memcpy(&value, bytes.data(), sizeof(value));
    return value;
  }

  absl::string_view rest_;
  bool overran_ = false;
};

struct Reader::Tlv {
  uint16_t type;
  Reader value;
};

inline Reader::Tlv Reader::NextTlv() {
  const uint16_t type = U16();
  const size_t length = U16();
  // A length under 4 wraps round, and overruns. Open vSwitch leaves some last ones unpadded.
  const absl::string_view value = Bytes(length - 4);
  Skip(std::min(PaddedTo8(length) - length, Left()));
  return {type, Reader(value)};
}

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  size_t Size() const { return out_.size(); }

  Writer& Number(absl::uint128 value, size_t bytes) {
    out_.append(bytes, '\0');
    for (auto byte = out_.rbegin(); value != 0 && bytes-- > 0; value >>= 8)
      *byte++ = static_cast<char>(value);
    return *this;
  }
  Writer& U8(uint8_t value) { return Number(value, 1); }
  Writer& U16(uint16_t value) { return Number(value, 2); }
  Writer& U32(uint32_t value) { return Number(value, 4); }
  Writer& U64(uint64_t value) { return Number(value, 8); }
  Writer& Zeros(size_t count) { return Number(0, count); }
  Writer& Bytes(absl::string_view bytes) {
    out_.append(bytes.data(), bytes.size());
    return *this;
  }
  // Cut so that a NUL ends it.
  Writer& Text(absl::string_view text, size_t room) {
    text = text.substr(0, room - 1);
    return Bytes(text).Zeros(room - text.size());
  }

  // To a multiple of 8 bytes from `start`.
  Writer& Pad(size_t start) { return Zeros(PaddedTo8(Size() - start) - (Size() - start)); }

  // Fills in 16 bits at `at` with the bytes that have been written from `start` on.
  void SetLength(size_t at, size_t start) {
    const size_t length = Size() - start;
    out_[at] = static_cast<char>(length >> 8);
    out_[at + 1] = static_cast<char>(length);
  }

  // An action or instruction, whose length counts its padding.
  void Tlv(uint16_t type, auto write_value) {
    const size_t start = Size();
    U16(type).U16(0);
    write_value();
    Pad(start).SetLength(start + 2, start);
  }

  // One whose length does not.
  void Property(uint16_t type, auto write_value) {
    const size_t start = Size();
    U16(type).U16(0);
    write_value();
    SetLength(start + 2, start);
    Pad(start);
  }

 private:
  std::string& out_;
};

}  // namespace flowtier::wire

#endif  // FLOWTIER_DATAPATH_BASE_WIRE_H_
