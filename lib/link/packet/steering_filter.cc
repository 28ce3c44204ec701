#include "link/packet/steering_filter.h"

#include <linux/if_packet.h>

#include "wire/ip.h"

namespace mrc::packet {
namespace {

using Program = std::vector<sock_filter>;

// The top byte of the destination QP's number.
constexpr uint32_t kBlockInBth = 5;
constexpr sock_filter kRefuse = BPF_STMT(BPF_RET | BPF_K, 0);
constexpr sock_filter kAccept = BPF_STMT(BPF_RET | BPF_K, UINT32_MAX);

sock_filter Load(uint32_t offset, uint32_t size) {
  const uint16_t width = size == 4 ? BPF_W : size == 2 ? BPF_H : BPF_B;
  return {static_cast<uint16_t>(BPF_LD | BPF_ABS | width), 0, 0, offset};
}

sock_filter Equals(uint32_t value, size_t skip_if_so = 0) {
  return {BPF_JMP | BPF_JEQ | BPF_K, static_cast<uint8_t>(skip_if_so), 0,
          value};
}

// Refuses the frame unless what was loaded is one of `values`.
void RequireOneOf(std::span<const int> values, Program& program) {
  for (size_t i = 0; i < values.size(); ++i) {
    program.push_back(Equals(values[i], values.size() - i));
  }
  program.push_back(kRefuse);
}

// Decides on a frame that matches, and jumps over itself for any other.
void AddPattern(const FramePattern& pattern, std::span<const int> blocks,
                Program& program) {
  std::vector<size_t> tests;
  for (const FramePattern::Field& field : pattern.fields) {
    program.push_back(Load(wire::kEthernetSize + field.offset, field.size));
    if (field.mask != 0) {
      program.push_back(BPF_STMT(BPF_ALU | BPF_AND | BPF_K, field.mask));
    }
    tests.push_back(program.size());
    program.push_back(Equals(field.value));
  }
  program.push_back(
      Load(wire::kEthernetSize + pattern.bth_offset + kBlockInBth, 1));
  RequireOneOf(blocks, program);
  program.push_back(kAccept);
  for (const size_t test : tests) {
    program[test].jf = static_cast<uint8_t>(program.size() - test - 1);
  }
}

}  // namespace

Program SteeringFilter(uint16_t ether_type, std::span<const int> interfaces,
                       std::span<const FramePattern> patterns,
                       std::span<const int> blocks) {
  Program program = {Load(SKF_AD_OFF + SKF_AD_PKTTYPE, 4),
                     Equals(PACKET_HOST, interfaces.size() + 2),
                     Load(SKF_AD_OFF + SKF_AD_IFINDEX, 4)};
  RequireOneOf(interfaces, program);
  for (const FramePattern& pattern : patterns) {
    if (pattern.ether_type == ether_type) AddPattern(pattern, blocks, program);
  }
  program.push_back(kRefuse);
  return program;
}

}  // namespace mrc::packet
