// UD's service. Its QP is only a number and a state.

#ifndef MRC_ENGINE_DATAGRAM_PORT_H_
#define MRC_ENGINE_DATAGRAM_PORT_H_

#include <bitset>
#include <map>
#include <optional>
#include <utility>

#include "engine/datagram_sender.h"
#include "message/receives.h"

namespace mrc {

class DatagramPort final : public message::Service {
 public:
  DatagramPort(const EngineOptions& options, TransportContext& context,
               QpTable& table, Qp& qp, const QueueConfig& queues,
               const message::Setup& setup, uint64_t seed);

  // Returns false unless it is a datagram, or a question or an answer about
  // some.
  bool OnPacket(const wire::Packet& packet);

  // Completions of sends that Settle has yet to give.
  size_t unsettled() const { return sent_.size(); }

  PostResult PostSend(const message::Request& request) override;
  PostResult PostReceive(const ReceiveRequest& request) override {
    return receives_->Post(request);
  }
  bool AwaitsReceive() const override { return false; }
  void Settle(std::vector<Completion>& sends,
              std::vector<Completion>& receives) override;
  Instant deadline() const override { return sender_.deadline(); }
  void Reset() override;
  bool Lingers() const override { return sender_.Lingers(); }

 private:
  // What has come from one QP to one of our addresses. Bit i is for the PSN
  // that is i before `newest`.
  struct Source {
    // Nothing, if the PSN is too old to be remembered.
    std::optional<size_t> BitOf(Psn psn);

    Psn newest;
    Instant heard;
    std::bitset<DatagramSender::kWindow> arrived{};
    std::bitset<DatagramSender::kWindow> resent{};
  };

  Source* FindSource(const wire::Packet& packet, Qpn qpn);
  bool IsNew(const wire::Packet& packet);
  void Deliver(const wire::Packet& packet);
  void Answer(const wire::Packet& packet);
  bool Gather(const message::Request& request, std::vector<uint8_t>& payload);
  bool Place(const message::Receive& receive, uint32_t offset,
             std::span<const uint8_t> bytes);
  void Fail(const char* cause);

  const EngineOptions& options_;
  TransportContext& context_;
  Qp& qp_;
  const QueueConfig queues_;
  const message::Setup setup_;
  DatagramSender sender_;
  std::optional<message::Receives> receives_;
  std::map<DatagramSender::Key, Source> sources_;
  Instant next_sweep_ = kLongAgo;
  std::vector<Completion> sent_;
  std::vector<Completion> received_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_DATAGRAM_PORT_H_
