// What two ends of rdma_cm say to each other over TCP. spec/rdma-cm.md
// describes the exchange.

#ifndef MRC_CM_MESSAGE_H_
#define MRC_CM_MESSAGE_H_

#include <linux/types.h>

#include <array>
#include <cstdint>

#include "base/address.h"

namespace mrc::cm {

// Programs often use one number for a TCP port and for rdma_cm's, whose ports
// are a space of their own. So each is carried by another TCP port. Applied
// twice, this gives the first number again.
constexpr uint16_t OtherPort(uint16_t port, bool datagrams) {
  const uint16_t other = port ^ (datagrams ? 0x6000 : 0x4000);
  return port < 1024 || other < 1024 ? port : other;
}

// As it is on the wire.
struct Message {
  enum class Type : uint8_t { kRequest, kReply, kReady, kReject };
  static constexpr std::array<char, 7> kMagic = {'M', 'R', 'C', '-',
                                                 'C', 'M', 1};

  std::array<char, 7> magic = kMagic;
  Type type{};
  IpAddress gid;
  __be32 qpn = 0;
  __be32 first_psn = 0;
  uint8_t mtu = 0;  // An ibv_mtu.
  uint8_t traffic_class = 0;
  // As in rdma_conn_param.
  uint8_t responder_resources = 0;
  uint8_t initiator_depth = 0;
  uint8_t flow_control = 0;
  uint8_t retry_count = 0;
  uint8_t rnr_retry_count = 0;
  uint8_t srq = 0;
  uint8_t data_size = 0;
  std::array<uint8_t, 255> data{};
};
static_assert(sizeof(Message) == 296);

}  // namespace mrc::cm

#endif  // MRC_CM_MESSAGE_H_
