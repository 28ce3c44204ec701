// How two verbs QPs carry Sends and credits in MRC's Writes. docs/verbs.md
// describes the exchange.

#ifndef MRC_MESSAGE_RC_PROTOCOL_H_
#define MRC_MESSAGE_RC_PROTOCOL_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <span>

#include "base/serial.h"
#include "wire/bytes.h"

namespace mrc::verbs {

// Receives are numbered from 0 in the order of posting. Each Send and each
// Write with Immediate uses the next.
using ReceiveNumber = Serial<31, struct ReceiveNumberTag>;
using QueryNumber = Serial<31, struct QueryNumberTag>;

// By how many receives Writes with Immediate may run ahead of their credit.
// The receiver keeps these immediates until it has receives for them.
inline constexpr int kImmediateLead = 1024;

// A Send is a Write with Immediate to the receiver's key, at this address.
struct SendAddress {
  static SendAddress Unpack(uint64_t address) {
    return {ReceiveNumber(static_cast<uint32_t>(address >> 33)),
            (address >> 32 & 1) != 0, static_cast<uint32_t>(address)};
  }
  uint64_t Pack() const {
    return uint64_t{receive.value()} << 33 | uint64_t{with_immediate} << 32 |
           offset;
  }

  ReceiveNumber receive;
  bool with_immediate;  // Whether the immediate is the program's.
  uint32_t offset;      // Within the message.
};

// What a QP writes to its peer's mailbox. Each note is its writer's whole
// state, and takes the place of the one before.
struct Note {
  // As a sender.
  struct Demand {
    friend bool operator==(const Demand&, const Demand&) = default;

    ReceiveNumber wanted;  // Asks for a note once so many have been posted.
    QueryNumber query;     // A new value asks for one at once.
  };
  // As a receiver.
  struct Grant {
    uint32_t key = 0;
    ReceiveNumber posted;
    QueryNumber answer;  // The last query that it has seen.
    std::chrono::microseconds rnr_timer{};
  };

  static constexpr size_t kSize = 24;

  static Note Unpack(std::span<const uint8_t, kSize> bytes) {
    const auto word = [&](size_t i) { return wire::Load32(&bytes[4 * i]); };
    return {{ReceiveNumber(word(0)), QueryNumber(word(1))},
            {word(2), ReceiveNumber(word(3)), QueryNumber(word(4)),
             std::chrono::microseconds(word(5))}};
  }
  std::array<uint8_t, kSize> Pack() const {
    std::array<uint8_t, kSize> bytes{};
    uint8_t* at = bytes.data();
    for (const uint32_t word :
         {demand.wanted.value(), demand.query.value(), grant.key,
          grant.posted.value(), grant.answer.value(),
          static_cast<uint32_t>(grant.rnr_timer.count())}) {
      wire::Store32(at, word);
      at += sizeof word;
    }
    return bytes;
  }

  Demand demand;
  Grant grant;
};

}  // namespace mrc::verbs

#endif  // MRC_MESSAGE_RC_PROTOCOL_H_
