// Keeps a QP's connections apart, and learns when the peer has left one.
//
// MRC tells an old packet from a new one only by its PSN, and programs reuse
// theirs. So a QP that connects again asks the peer, in a marked probe, whether
// it is libmrc. If so the two trade greetings, and each takes only packets with
// a P_Key of its choosing. Any other peer is given time for its old packets to
// die. A first connection sends and waits for nothing. spec/additions.md has
// the formats.

#ifndef MRC_TRANSPORT_HANDSHAKE_H_
#define MRC_TRANSPORT_HANDSHAKE_H_

#include <cstdint>
#include <optional>
#include <string>

#include "transport/connection.h"
#include "wire/parser.h"

namespace mrc {

// Lasts as long as its QP. Does nothing in strict mode.
class Handshake {
 public:
  // `generation` is 0, unless an earlier QP has had the number.
  Handshake(TransportContext& context, Qpn qpn, uint32_t generation);

  // `connection` must last until Leave, which is given the PSNs that it would
  // have used next.
  void Start(Connection& connection);
  void Leave(Psn next_sent, Psn next_received);

  // A packet with this P_Key belongs to the present connection.
  uint16_t pkey() const { return pkey_; }
  // Whether one with another does too.
  bool Admits(const wire::Packet& packet);
  // A request has arrived, or one of ours has completed.
  void NoteTraffic() { carried_ = true; }

  // Changes when the peer has connected anew, and MaySend must be asked again.
  uint32_t peer_born() const { return peer_born_; }
  // Until MaySend, call Ask at deadline() if there is something to send.
  bool MaySend(Psn first_psn) const;
  Instant deadline() const { return foreign_ ? quiet_until_ : next_ask_; }
  void Ask();
  // Why it may not, as the end of an error message.
  std::string Obstacle(Psn first_psn) const;

  // The greeting for the QP that sent this marked probe, from a QP that is not
  // connected to it.
  wire::Greeting Decline(const wire::Packet& probe) const;
  // Greets the connected peer, in answer to `packet`.
  void Greet(const wire::Packet& packet, Psn next_received, bool failed) const;

  // When the peer left its connection to this QP, if the greeting says so.
  // Requests that were posted before then can no longer succeed.
  std::optional<Instant> PeerLeftAt(const wire::Greeting& greeting) const;
  // Takes the connected peer's greeting, and returns whether to answer it.
  bool Adopt(const wire::Greeting& greeting);

 private:
  struct Past {
    IpAddress peer;
    Qpn peer_qpn;
    Psn next_sent;
    Psn next_received;
    Instant left;
    uint32_t times_left;  // Disconnections in a row from that QP.
    // It ended within kQuietTime of the previous one, whose packets may remain.
    bool brief;
  };

  void NextGeneration();
  uint16_t ProbeId() const;
  bool MayMeetOldPackets(Psn first, Psn Past::*next) const;
  uint32_t TimesLeft(const IpAddress& peer, Qpn qpn) const;
  uint32_t TimesLeft() const;
  Duration SinceLeaving() const;

  TransportContext& context_;
  const Qpn qpn_;
  Connection* connection_ = nullptr;
  uint16_t pkey_ = wire::kDefaultPkey;
  // It rises whenever either end connects anew, and gives the P_Key.
  uint32_t generation_;
  std::optional<Past> past_;

  // Of the present connection.
  uint32_t born_ = 0;  // Its first generation.
  uint32_t peer_born_ = 0;
  uint32_t peer_generation_ = 0;
  uint32_t peer_times_left_ = 0;
  // The peer's next PSN, as it was once the peer knew of this connection.
  std::optional<Psn> peer_expects_;
  bool carried_ = false;  // Traffic, since the peer last connected.
  bool greeted_ = false;
  bool foreign_ = false;  // The peer is not libmrc: it sent no greeting.
  int asked_ = 0;
  Instant next_ask_;
  Instant quiet_until_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_HANDSHAKE_H_
