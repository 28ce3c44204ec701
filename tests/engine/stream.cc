#include "engine/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mrc::test {
namespace {

// Messages start anywhere within this many bytes, which makes each differ from
// the last and leaves blank neighbours on both sides.
constexpr uint32_t kSlack = 256;

uint32_t ImmediateOf(uint64_t id) {
  return static_cast<uint32_t>(Random(id).Next());
}

}  // namespace

Stream::Stream(sim::Simulation& sim, Endpoint& from, Endpoint& to,
               StreamSetup setup)
    : sim_(sim),
      from_(from),
      to_(to),
      setup_(std::move(setup)),
      random_(setup_.seed),
      slot_size_(*std::max_element(setup_.sizes.begin(), setup_.sizes.end()) +
                 kSlack + 4),
      source_(from.host(), slot_size_, {.zero_copy = setup_.zero_copy}),
      destination_(to.host(), slot_size_ * setup_.depth,
                   {.remote_write = true, .late = setup_.late}),
      last_completion_(sim.now()) {
  source_.Randomize(random_.Next());
  from.on_send = [this](const Completion& one) { OnSend(one); };
  to.on_receive = [this](const Completion& one) { OnReceive(one); };
  Fill();
}

Stream::~Stream() { from_.on_send = to_.on_receive = nullptr; }

void Stream::Fill() {
  while (posted_ < setup_.messages && in_flight_.size() < setup_.depth &&
         problem_.empty()) {
    Post();
  }
}

void Stream::Post() {
  const uint64_t id = posted_++;
  const bool must_signal =
      posted_ == setup_.messages || posted_ % setup_.depth == 0;
  Message message{id,
                  {},
                  setup_.sizes[id % setup_.sizes.size()],
                  1 + random_.Below(kSlack),
                  must_signal || random_.Chance(setup_.signaled_share)};
  const QueueConfig& queues = from_.setup().queues;
  uint32_t left = message.size;
  for (uint32_t pieces = 1 + random_.Below(queues.max_sges); left > 0;
       --pieces) {
    const uint32_t length = pieces == 1 ? left : random_.Below(left + 1);
    message.source.push_back(source_.Slice(random_.Below(kSlack), length));
    left -= length;
  }

  SendRequest request{
      .id = id,
      .source = message.source,
      .remote_address = Buffer::address(SlotOf(id) + message.offset),
      .rkey = destination_.key(),
      .immediate = ImmediateOf(id),
      .with_immediate = random_.Chance(setup_.immediate_share),
      .signaled = message.signaled,
      .inline_data = message.size <= queues.max_inline && random_.Chance(0.5)};
  std::vector<Sge> unregistered = message.source;
  if (request.inline_data) {
    for (Sge& sge : unregistered) {
      sge = {reinterpret_cast<uint64_t>(source_.data() +
                                        (sge.address - Buffer::address())),
             sge.length, 0};
    }
    request.source = unregistered;
  }
  if (request.with_immediate) {
    if (to_.engine().qps().PostReceive(to_.qp(), {id}) != PostResult::kOk)
      Complain("a receive was refused");
    awaiting_receive_.push_back(message);
  }
  if (from_.Post(request) != PostResult::kOk) Complain("a post was refused");
  in_flight_.push_back(std::move(message));
}

void Stream::OnSend(const Completion& completion) {
  if (completion.status != WorkStatus::kSuccess) {
    return Complain(absl::StrCat("send ", completion.id, " failed"));
  }
  const auto due =
      std::find_if(in_flight_.begin(), in_flight_.end(),
                   [](const Message& one) { return one.signaled; });
  if (due == in_flight_.end() || due->id != completion.id) {
    return Complain(absl::StrCat("send ", completion.id, " is out of turn"));
  }
  while (!in_flight_.empty() && in_flight_.front().id <= completion.id) {
    Verify(in_flight_.front());
    std::memset(destination_.data() + SlotOf(in_flight_.front().id), kBlank,
                slot_size_);
    bytes_ += in_flight_.front().size;
    in_flight_.pop_front();
  }
  longest_stall_ = std::max(longest_stall_, sim_.now() - last_completion_);
  last_completion_ = sim_.now();
  Fill();
}

void Stream::OnReceive(const Completion& completion) {
  if (completion.status != WorkStatus::kSuccess || awaiting_receive_.empty()) {
    return Complain(
        absl::StrCat("receive ", completion.id, " failed or is extra"));
  }
  const Message due = std::move(awaiting_receive_.front());
  awaiting_receive_.pop_front();
  if (completion.id != due.id || !completion.is_receive ||
      completion.immediate != ImmediateOf(due.id) ||
      completion.byte_count != due.size) {
    return Complain(absl::StrCat("receive ", completion.id,
                                 " does not match message ", due.id));
  }
  for (const Message& message : in_flight_) {
    if (message.id <= due.id) Verify(message);
  }
}

void Stream::Verify(const Message& message) {
  const uint8_t* slot = destination_.data() + SlotOf(message.id);
  const uint8_t* at = slot + message.offset;
  for (const Sge& sge : message.source) {
    if (std::memcmp(at, source_.data() + (sge.address - Buffer::address()),
                    sge.length) != 0) {
      Complain(absl::StrCat("message ", message.id, " has wrong bytes"));
    }
    at += sge.length;
  }
  if (!IsBlank(slot, message.offset) || !IsBlank(at, slot + slot_size_ - at)) {
    Complain(absl::StrCat("message ", message.id, " has damaged neighbours"));
  }
}

void Stream::Complain(const std::string& problem) {
  if (problem_.empty()) problem_ = problem;
}

bool Stream::Abandon(const Endpoint& end) {
  if (&end != &from_ && &end != &to_) return false;
  EXPECT_EQ(problem_, "");
  from_.on_send = to_.on_receive = nullptr;
  return true;
}

void Stream::Stop() {
  setup_.messages = std::min(setup_.messages, posted_ + 1);
  Fill();
}

testing::AssertionResult Stream::Finish(Duration limit) {
  if (setup_.messages == UINT64_MAX) Stop();
  const auto ended = [this] {
    return !problem_.empty() ||
           (in_flight_.empty() && awaiting_receive_.empty());
  };
  if (!sim_.RunUntil(ended, limit)) {
    Complain(absl::StrCat("no end, with ", in_flight_.size(), " of ", posted_,
                          " messages in flight"));
  }
  if (!destination_.blank())
    Complain("bytes were placed after their completion");
  if (problem_.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << problem_ << "; requester: " << from_.qp().error()
         << "; responder: " << to_.qp().error();
}

double Stream::ShareOfLineRate(Duration length) {
  const uint64_t before = bytes_;
  sim_.RunFor(length);
  const sim::Config& config = sim_.config();
  return static_cast<double>(bytes_ - before) /
         (config.port_rate * config.settings.plan.planes).BytesIn(length);
}

Duration Stream::TakeLongestStall() {
  return std::max(std::exchange(longest_stall_, 0ns),
                  sim_.now() - last_completion_);
}

}  // namespace mrc::test
