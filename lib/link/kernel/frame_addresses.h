// The inner IP addresses of a frame that is to be sent.

#ifndef MRC_LINK_KERNEL_FRAME_ADDRESSES_H_
#define MRC_LINK_KERNEL_FRAME_ADDRESSES_H_

#include "base/address.h"
#include "wire/frame.h"

namespace mrc::kernel {

inline IpAddress SourceOf(const wire::TxFrame& frame) {
  const uint8_t* ip = frame.header + frame.ip_offset;
  return wire::IsIpv4(ip) ? IpAddress::FromV4(ip + 12)
                          : IpAddress::FromV6(ip + 8);
}

inline IpAddress DestinationOf(const wire::TxFrame& frame) {
  const uint8_t* ip = frame.header + frame.ip_offset;
  return wire::IsIpv4(ip) ? IpAddress::FromV4(ip + 16)
                          : IpAddress::FromV6(ip + 24);
}

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_FRAME_ADDRESSES_H_
