// Sends a UD QP's datagrams, and repeats those that a peer of libmrc says it
// lacks.

#ifndef MRC_ENGINE_DATAGRAM_SENDER_H_
#define MRC_ENGINE_DATAGRAM_SENDER_H_

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "base/fifo.h"
#include "engine/entries.h"
#include "engine/options.h"

namespace mrc {

class QpTable;

// Programs that were written for a lossless fabric hang when a datagram is
// lost. So a copy of each is kept for a while, and a marked probe asks whether
// it came. No other kind of peer answers, and so none is sent anything twice.
class DatagramSender {
 public:
  // So many may be unconfirmed, to one QP. A receiver remembers as many.
  static constexpr int kWindow = 1024;
  static constexpr Duration kPatience = 3s;
  // Of a run of PSNs: its source, its destination, and the other end's QP.
  using Key =
      std::tuple<std::array<uint8_t, 16>, std::array<uint8_t, 16>, uint32_t>;

  DatagramSender(const EngineOptions& options, TransportContext& context,
                 QpTable& table, Qp& qp, uint64_t seed)
      : options_(options),
        context_(context),
        table_(table),
        qp_(qp),
        random_(seed) {}

  // Whether a peer may still lack one.
  bool Lingers() const;

  void Send(const message::Request& request, uint32_t qkey,
            std::vector<uint8_t> payload);
  void OnAnswer(const wire::Packet& packet);
  Instant deadline() const { return deadline_; }
  void OnDeadline();
  // Gives up its peers.
  void Clear();

 private:
  struct Kept {
    wire::Bth bth;
    wire::DatagramHeaders headers;
    uint8_t traffic_class = 0;
    std::vector<uint8_t> payload;
    Instant sent;
    bool arrived = false;
  };
  // To one QP. It keeps to one path while that works, so that order is kept.
  struct Route {
    EnginePeer* peer = nullptr;
    Qpn qpn;
    Psn next;
    std::optional<PathId> path{};
    Fifo<Kept> kept{};  // Those just before `next`.
    Instant due = kNever;
    int unanswered = 0;
  };

  bool ChoosePath(Route& route);
  void Transmit(Route& route, const Kept& kept);
  void Ask(Route& route);
  void Schedule(Route& route);

  const EngineOptions& options_;
  TransportContext& context_;
  QpTable& table_;
  Qp& qp_;
  Random random_;
  std::map<Key, Route> routes_;
  Instant deadline_ = kNever;
};

}  // namespace mrc

#endif  // MRC_ENGINE_DATAGRAM_SENDER_H_
