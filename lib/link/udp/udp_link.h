// The udp link: MRC's packets, from the BTH on, in ordinary UDP sockets.

#ifndef MRC_LINK_UDP_UDP_LINK_H_
#define MRC_LINK_UDP_UDP_LINK_H_

#include <vector>

#include "link/kernel/carrier_watcher.h"
#include "link/kernel/sleeper.h"
#include "link/link.h"
#include "link/udp/contacts.h"
#include "link/udp/receiver.h"
#include "link/udp/sender.h"

namespace mrc::udp {

class UdpLink final : public Link {
 public:
  // `outlets` must outlive the link. `listener` is bound to the port of
  // `block`.
  UdpLink(const Outlets& outlets, int block, Descriptor listener,
          kernel::Sleeper sleeper, uint8_t dscp);

  // Before any other call but Wake. `watcher` must last as long as those calls.
  void Follow(kernel::CarrierWatcher& watcher) { watcher_ = &watcher; }

  void OnConnect(const IpAddress& source, const IpAddress& peer, Qpn qpn,
                 Instant now) override;
  void OnPeerGone(const IpAddress& peer) override { contacts_.Remove(peer); }
  const LinkState& Poll(Instant now) override;
  void Send(std::span<wire::TxFrame> frames, Instant now) override;
  size_t Receive(std::span<wire::RxFrame> frames, Instant now) override;
  void Release() override {}
  bool PrepareWait() override { return !receiver_.HasUnread(); }
  void Wait(Duration timeout) override { sleeper_.Sleep(timeout); }
  void Wake() override { sleeper_.Wake(); }
  void AppendCounters(std::vector<NamedCounter>& out) const override;

 private:
  void OnHello(const Hello& hello, PlaneId plane);

  const PlaneSet planes_;
  kernel::CarrierWatcher* watcher_ = nullptr;
  Contacts contacts_;
  Sender sender_;
  Receiver receiver_;
  kernel::Sleeper sleeper_;
  LinkState state_;
  bool busy_ = false;  // A full batch has been sent since the last Receive.
  Instant last_look_ = kLongAgo;
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_UDP_LINK_H_
