// Takes frames from the link, checks them, and passes each to its QP.

#ifndef MRC_ENGINE_DISPATCHER_H_
#define MRC_ENGINE_DISPATCHER_H_

#include <array>
#include <optional>

#include "engine/probe_runner.h"
#include "engine/qp_table.h"

namespace mrc {

// What an engine counts besides its QPs' counters: frames that reached no QP.
enum class EngineCounter : uint8_t {
  kNotMrc,
  kMalformed,
  kBadIcrc,
  kWrongAddress,  // Not to us, or not from the QP's peer.
  kWrongPkey,     // Also that of an earlier connection.
  kUnknownQp,     // No such QP, or one that is not connected.
  kEndpointRequests,
  kEndpointResponses,
  kCount,
};

class Dispatcher {
 public:
  struct Parts {
    const QpTable& qps;
    const PeerTable& peers;
    ActiveQps& active;
    EndpointService& endpoint;
    ProbeRunner& probe_runner;
  };

  Dispatcher(const EngineOptions& options, TransportContext& context,
             Parts parts);

  // Returns how many frames came, at most kMaxBatch.
  size_t ReceiveBatch();
  const Counters<EngineCounter>& counters() const { return counters_; }

 private:
  std::optional<EngineCounter> Accept(const wire::RxFrame& frame);
  bool AcceptForDatagrams(const wire::Packet& packet);
  bool AcceptHandshake(const wire::Packet& packet);
  EngineCounter AcceptEndpointOp(const wire::Packet& packet);

  const EngineOptions& options_;
  Link& link_;
  TransportContext& context_;
  const Parts parts_;
  const wire::ParseOptions parse_options_;
  std::array<wire::RxFrame, kMaxBatch> received_;
  wire::Packet packet_;
  Counters<EngineCounter> counters_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_DISPATCHER_H_
