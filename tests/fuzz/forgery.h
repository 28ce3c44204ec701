// Frames that no peer sent, but that are near enough to real ones to get past
// the engine's first checks.

#ifndef MRC_TESTS_FUZZ_FORGERY_H_
#define MRC_TESTS_FUZZ_FORGERY_H_

#include "fuzz/choices.h"
#include "wire/packet_builder.h"

namespace mrc::fuzz {

// A SACK, NACK, ACK or NAK of `request`, with fields to taste.
wire::Packet ChooseReply(Choices& choices, const wire::Packet& request);

// A Write at or after `psn`, a probe or an endpoint operation.
wire::Packet ChooseRequest(Choices& choices, Psn psn, uint32_t mtu);

// The packet with a payload of poison, perhaps marked or trimmed, and with a
// few bytes of its headers altered. It has the right ICRC.
Bytes Forge(Choices& choices, test::Envelope envelope, wire::Packet packet);

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_FORGERY_H_
