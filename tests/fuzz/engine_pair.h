// Two engines on a simulated fabric, with two connections between them.

#ifndef MRC_TESTS_FUZZ_ENGINE_PAIR_H_
#define MRC_TESTS_FUZZ_ENGINE_PAIR_H_

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "fuzz/choices.h"
#include "fuzz/watched_qp.h"
#include "sim/simulation.h"

namespace mrc::fuzz {

class EnginePair {
 public:
  explicit EnginePair(Choices& choices);

  void Step();
  bool HasTime() const { return events_ < kEventsForSteps; }
  // Every request ends, and the engines can still carry a message.
  void Finish();

 private:
  // No step starts after so many of the simulator's events.
  static constexpr int kEventsForSteps = 10000;

  // Ends 0 and 1 are connected, as are 2 and 3. The odd ones are on host 1.
  struct End {
    std::optional<WatchedQp> watched;
    ConnectConfig connect;
    SendConfig send;
    std::array<wire::Packet, 8> last_sent{};
    size_t sent = 0;
  };

  void Create(int end);
  void Reconnect(int end, int steps = 3);
  void ChangeState(int end);
  void Post(int end);
  void SendForgery(int end);
  bool MayPlace(const wire::Packet& packet, int host) const;
  void Disturb(int host);
  void Reregister(int host);
  bool OnFrameSent(const fabric::Route& route, wire::TxFrame& frame);
  void NoteGreeting(const wire::Packet& packet, int to_host);
  void EmptyRings();
  void Poll();
  void RunUntil(const std::function<bool()>& done, Duration limit);
  void RequireAnEnd(bool may_fail);

  Choices& choices_;
  sim::Simulation sim_;
  const uint32_t mtu_;
  std::array<std::array<SharedRegion, WatchedRegion::kKinds>, 2> regions_;
  std::vector<SharedRegion> deregistered_;
  uint64_t frames_to_lose_ = 0;  // A bit for each of the next.
  std::array<End, 4> ends_;
  Psn next_first_psn_{0xFFFFF0};
  int events_ = 0;
  // Nothing has been forged, and no end has been connected without its peer.
  bool trusted_ = true;
};

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_ENGINE_PAIR_H_
