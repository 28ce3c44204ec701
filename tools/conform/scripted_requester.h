// The tester as a requester. It sends only what a test tells it to.

#ifndef MRC_TOOLS_CONFORM_SCRIPTED_REQUESTER_H_
#define MRC_TOOLS_CONFORM_SCRIPTED_REQUESTER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "connection.h"

namespace mrc::conform {

// One packet. Its payload is the complement of what its place in the region
// holds at first, so every byte shows whether it was written.
struct Write {
  Write WithAr() const;
  Write Resent() const;
  Write Stamped(wire::Timestamp timestamp) const;
  Write OnEv(int ev) const;

  Envelope envelope;
  wire::Bth bth;
  wire::WriteHeaders headers;
  uint32_t offset = 0;  // In the region.
  uint32_t size = 0;
};

class ScriptedRequester : public Connection {
 public:
  // The least that a switch should keep after the BTH: the METH and the TSETH.
  static constexpr size_t kLeastTrimmed = 8;

  explicit ScriptedRequester(Trial& trial, const QpOptions& options = {})
      : Connection(trial, options) {}

  // These take the next PSNs, message numbers and bytes of the region.
  std::vector<Write> Message(uint32_t size,
                             std::optional<uint32_t> immediate = {});
  Write Single(std::optional<uint32_t> immediate = {});
  std::vector<Write> Singles(int count);
  // The next message is to end `overhang` bytes after the region does.
  void AimAtTheEnd(uint32_t size, uint32_t overhang);

  Bytes Frame(const Write& write) const;
  void Send(const std::vector<Write>& writes);
  void SendTrimmed(const Write& write, uint8_t dscp,
                   size_t kept = kLeastTrimmed);
  // Sends with AR, and returns the SACK that this draws.
  const Packet& Deliver(const Write& write);
  // Sends a trimmed packet, and returns the NACK that this draws.
  const Packet& DeliverTrimmed(const Write& write);
  void SendEndpointRequest(uint16_t id, const wire::EndpointRequest& request);

  const Packet& AwaitAck(const Write& write);
  // Also waits for the QP to fail.
  const Packet& AwaitNak(wire::Syndrome syndrome);

  // Their ids count from 1.
  void PostReceives(int count);
  void ExpectPlaced(const Write& write);
  void AwaitPlaced(const Write& write);
  void ExpectUntouched(const Write& write);

 private:
  // The first byte of the write's place that is not as expected.
  std::optional<Mismatch> Compare(const Write& write, bool placed);

  int packets_ = 0;
  int messages_ = 0;
  int with_immediate_ = 0;
  uint32_t offset_ = 0;
  uint64_t receives_ = 0;
};

Connection::Match SackOf(const Write& write);
Connection::Match NackOf(const Write& write);

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_SCRIPTED_REQUESTER_H_
