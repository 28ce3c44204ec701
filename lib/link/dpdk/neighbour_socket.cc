#include "link/dpdk/neighbour_socket.h"

#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/error.h"

namespace mrc::dpdk {
namespace {

constexpr uint32_t kLongestRequest = 256;
// So that a flood cannot keep the caller from its other work.
constexpr int kMostAtOnce = 256;

}  // namespace

absl::StatusOr<NeighbourSocket> NeighbourSocket::Open(
    const KernelInterface& interface, const NeighbourResponder& responder) {
  // Frames that the kernel did not pass to a VLAN are marked as another host's.
  sock_filter program[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
               static_cast<uint32_t>(SKF_AD_OFF + SKF_AD_PKTTYPE)),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, PACKET_OTHERHOST, 3, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, responder.address_tail_offset()),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
               wire::Load32(&responder.address.bytes[12]), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, kLongestRequest),
      BPF_STMT(BPF_RET | BPF_K, 0)};
  const sock_fprog filter = {std::size(program), program};
  packet_mreq group = {
      interface.index, PACKET_MR_MULTICAST, sizeof(MacAddress), {}};
  std::ranges::copy(responder.solicited_mac(), group.mr_address);
  sockaddr_ll place{};
  place.sll_family = AF_PACKET;
  place.sll_protocol = htobe16(responder.ether_type());
  place.sll_ifindex = interface.index;

  Descriptor heard(
      socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int fd = heard.get();
  if (!heard.valid() ||
      setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) !=
          0 ||
      (!responder.address.is_v4() &&
       setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &group,
                  sizeof group) != 0) ||
      bind(fd, reinterpret_cast<sockaddr*>(&place), sizeof place) != 0) {
    const absl::Status cause = SystemError(
        absl::StrCat("cannot listen for neighbours on ", interface.name));
    return Error(ErrnoOf(cause), cause.message(), "; run with CAP_NET_RAW");
  }
  return NeighbourSocket(std::move(heard), interface, responder);
}

int NeighbourSocket::Serve() const {
  std::optional<bool> kernel_answers;
  int answered = 0;
  for (int i = 0; i < kMostAtOnce; ++i) {
    std::array<uint8_t, kLongestRequest> frame;
    const ssize_t size = recv(socket_.get(), frame.data(), frame.size(), 0);
    if (size < 0) break;
    const size_t answer = responder_.Answer(frame.data(), size);
    if (answer == 0) continue;
    if (!kernel_answers) kernel_answers = interface_.Has(responder_.address);
    if (!*kernel_answers && send(socket_.get(), frame.data(), answer, 0) > 0) {
      ++answered;
    }
  }
  return answered;
}

}  // namespace mrc::dpdk
