// Writes from one endpoint to another, each of them checked: exact bytes with
// their neighbours untouched, visible by the time of any completion that covers
// them, and every completion once and in order.

#ifndef MRC_TESTS_ENGINE_STREAM_H_
#define MRC_TESTS_ENGINE_STREAM_H_

#include <cstdint>
#include <deque>
#include <vector>

#include "engine/harness.h"

namespace mrc::test {

struct StreamSetup {
  uint64_t messages = UINT64_MAX;
  // Used in turn.
  std::vector<uint32_t> sizes = {65536};
  size_t depth = 16;  // Messages in flight.
  double immediate_share = 0.25;
  double signaled_share = 1;
  bool zero_copy = false;
  bool late = false;
  uint64_t seed = 1;
};

class Stream {
 public:
  // Starts at once.
  Stream(sim::Simulation& sim, Endpoint& from, Endpoint& to,
         StreamSetup setup = {});
  Stream(const Stream&) = delete;
  ~Stream();

  // Posts no more, beyond one message whose completion covers the rest.
  void Stop();
  // If it runs from or to `end`, it takes no more completions, and returns
  // true.
  bool Abandon(const Endpoint& end);
  // Stops an endless stream, and runs until the last completion.
  testing::AssertionResult Finish(Duration limit = 1s);

  // Of the messages that have completed.
  uint64_t bytes() const { return bytes_; }
  // Runs for this long, and returns the payload completed as a share of what
  // one host's ports could carry.
  double ShareOfLineRate(Duration length);
  // The longest time between completions since the last call.
  Duration TakeLongestStall();

 private:
  struct Message {
    uint64_t id;
    std::vector<Sge> source;
    uint32_t size;
    size_t offset;  // In its slot of the destination.
    bool signaled;
  };

  void Fill();
  void Post();
  void OnSend(const Completion& completion);
  void OnReceive(const Completion& completion);
  void Verify(const Message& message);
  size_t SlotOf(uint64_t id) const { return id % setup_.depth * slot_size_; }
  void Complain(const std::string& problem);

  sim::Simulation& sim_;
  Endpoint& from_;
  Endpoint& to_;
  StreamSetup setup_;
  Random random_;
  const size_t slot_size_;
  Buffer source_;
  Buffer destination_;

  uint64_t posted_ = 0;
  std::deque<Message> in_flight_;
  std::deque<Message> awaiting_receive_;
  uint64_t bytes_ = 0;
  Instant last_completion_;
  Duration longest_stall_{};
  std::string problem_;  // The first.
};

}  // namespace mrc::test

#endif  // MRC_TESTS_ENGINE_STREAM_H_
