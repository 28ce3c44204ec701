// One run of one test: its equipment, its time limit, and its record.

#ifndef MRC_TOOLS_CONFORM_TRIAL_H_
#define MRC_TOOLS_CONFORM_TRIAL_H_

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "agent_process.h"
#include "cable.h"
#include "frame_builder.h"
#include "profile.h"
#include "rules.h"
#include "verdict.h"

namespace mrc::conform {

// What all the tests of a run share.
struct Bench {
  AgentProcess& agent;
  Cable& cable;
  Profile profile;
  FrameBuilder builder;
  // How long to wait for something that is due.
  Duration patience;
  // Each connection has a new one, so that late packets reach no other.
  Qpn last_qpn;
};

struct Packet : Decoded {
  void Expect(const std::string& field, Number expected, Number actual) const {
    conform::Expect(field, expected, actual, number);
  }

  Bytes frame;
  uint64_t number = 0;  // In the test's capture, from 1.
  bool from_device = false;
  Instant time;  // No earlier than it arrived, or no later than it left.
};

class Trial {
 public:
  // A test may take this many times the patience.
  static constexpr int kPatiences = 12;

  explicit Trial(Bench& bench)
      : bench_(bench), deadline_(Now() + kPatiences * bench.patience) {}

  Bench& bench() const { return bench_; }
  const Profile& profile() const { return bench_.profile; }
  const TransportSettings& settings() const { return bench_.builder.settings; }
  const wire::DscpMap& dscp() const { return settings().dscp; }

  void Send(const std::vector<Bytes>& frames);
  // Records what has arrived. Waits for something, but not past `until`.
  void Receive(Instant until);
  // In both directions. References to them stay valid.
  const std::deque<Packet>& packets() const { return packets_; }

  // Fails unless the device's packets so far keep `rule`, and some have tested
  // it.
  void ExpectRule(Rule rule) const;

  // The device has sent on one EV alone, which is wrong only if it has more.
  [[noreturn]] void FailForOneEv(Mismatch mismatch) const;

  void Note(std::string note) { notes_.push_back(std::move(note)); }
  // Records how the device settles an open point.
  void Observe(std::string note) {
    Note(std::move(note));
    observed_ = true;
  }
  const std::vector<std::string>& notes() const { return notes_; }
  bool observed() const { return observed_; }

 private:
  Packet& Record(Bytes frame);

  Bench& bench_;
  const Instant deadline_;
  std::deque<Packet> packets_;
  std::vector<std::string> notes_;
  bool observed_ = false;
};

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_TRIAL_H_
