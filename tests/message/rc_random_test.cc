// Seeded runs that mix the kinds of request, in both directions, with
// faults and with receives that come late.

#include "message/rc_end.h"
#include "message/rc_model.h"

namespace mrc::test {
namespace {

// The requests of one direction. Message N has slot N at both ends.
class RcFlow {
 public:
  RcFlow(sim::Simulation& sim, Random& random, RcEnd& from, RcEnd& to)
      : sim_(sim),
        random_(random),
        from_(from),
        to_(to),
        source_(from.host(), kCount * kSlot),
        target_(to.host(), kCount * kSlot, kReceivable) {
    source_.Randomize(random.Next());
    for (uint32_t id = 0; id < kCount; ++id) Plan(id);
    from.on_send = [this](const Completion& sent) { OnSend(sent); };
    to.on_receive = [this](const Completion& got) { OnReceive(got); };
    PostSends();
    PostReceives();
  }

  bool done() const {
    return sent_ == kCount && received_ == users_of_receives_.size();
  }
  // RC's order: no message is in memory unless all before it are.
  void CheckOrder() {
    while (placed_ < kCount && IsPlaced(placed_)) ++placed_;
    for (uint32_t id = placed_ + 1; id < posted_; ++id) {
      ASSERT_TRUE(
          IsBlank(target_.data() + id * kSlot, std::min(sizes_[id], 8U)))
          << "message " << id << " passed message " << placed_;
    }
  }

 private:
  static constexpr uint32_t kCount = 150;
  static constexpr size_t kSlot = 9000;

  void Plan(uint32_t id) {
    const uint32_t size = random_.Below(random_.Chance(0.5) ? 65 : kSlot);
    const bool send = random_.Chance(0.5);
    const bool immediate = random_.Chance(0.5);
    sizes_.push_back(size);
    requests_.push_back({.id = id,
                         .remote_address = Buffer::address(id * kSlot),
                         .rkey = target_.key(),
                         .immediate = id + 1,
                         .with_immediate = immediate,
                         .signaled = true,
                         .operation = !send ? Operation::kWrite
                                      : immediate
                                          ? Operation::kSendWithImmediate
                                          : Operation::kSend});
    if (send || immediate) users_of_receives_.push_back(id);
  }
  bool IsPlaced(uint32_t id) {
    return std::equal(source_.data() + id * kSlot,
                      source_.data() + id * kSlot + sizes_[id],
                      target_.data() + id * kSlot);
  }

  void PostSends() {
    for (; posted_ < kCount; ++posted_) {
      SendRequest request = requests_[posted_];
      Sge sge = source_.Slice(posted_ * kSlot, sizes_[posted_]);
      Bytes copy;
      request.inline_data = sge.length <= 32;
      if (request.inline_data) {
        copy = source_.Read(posted_ * kSlot, sge.length);
        sge.address = reinterpret_cast<uintptr_t>(copy.data());
      }
      request.source = {&sge, sge.length != 0 ? 1U : 0U};
      if (from_.Post(request) == PostResult::kQueueFull) return;
    }
  }
  void PostReceives() {
    for (; receives_ < users_of_receives_.size(); ++receives_) {
      const uint32_t id = users_of_receives_[receives_];
      if (to_.Receive(id, {target_.Slice(id * kSlot, kSlot)}) !=
          PostResult::kOk) {
        return;
      }
    }
  }

  void OnSend(const Completion& sent) {
    ASSERT_EQ(sent.status, WorkStatus::kSuccess) << from_.qp().error();
    ASSERT_EQ(sent.id, sent_++);
    EXPECT_TRUE(IsPlaced(sent.id));
    PostSends();
  }
  void OnReceive(const Completion& got) {
    ASSERT_EQ(got.status, WorkStatus::kSuccess) << to_.qp().error();
    ASSERT_EQ(got.id, users_of_receives_.at(received_++));
    const SendRequest& request = requests_[got.id];
    EXPECT_EQ(got.operation, request.operation);
    EXPECT_EQ(got.byte_count, sizes_[got.id]);
    EXPECT_TRUE(!request.with_immediate || got.immediate == request.immediate);
    EXPECT_TRUE(IsPlaced(got.id));
    const Duration delay = random_.Below(random_.Chance(0.1) ? 500 : 2) * 1us;
    sim_.events().At(sim_.now() + delay, [this] { PostReceives(); });
  }

  sim::Simulation& sim_;
  Random& random_;
  RcEnd& from_;
  RcEnd& to_;
  Buffer source_;
  Buffer target_;
  std::vector<SendRequest> requests_;
  std::vector<uint32_t> sizes_;
  std::vector<uint32_t> users_of_receives_;
  uint32_t posted_ = 0;
  uint32_t sent_ = 0;
  uint32_t placed_ = 0;
  size_t receives_ = 0;
  size_t received_ = 0;
};

using RcRandom = testing::TestWithParam<int>;

TEST_P(RcRandom, KeepsRcsOrderAndCompletesEachRequestOnce) {
  Random random(GetParam());
  const auto pick = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random.Below(choices.size())];
  };
  sim::Config config{.seed = random.Next()};
  config.max_held_packets = pick({size_t{4}, size_t{4096}});
  config.turn_time = pick({Duration(20ns), Duration(2us)});
  sim::Simulation sim(config);
  SetFaults(sim, pick({"", "plane3:blackhole,all:loss=0.5%", "all:loss=10%",
                       "plane1:delay=100us,all:dup=5%,all:loss=1%",
                       "all:trim=5%,all:corrupt=2%,plane2:flap=100us"}));
  const QpSetup setup{.queues = {.send_depth = pick({1U, 3U, 64U}),
                                 .receive_depth = pick({1U, 3U, 8U, 200U}),
                                 .max_inline = 32},
                      .connect = {.mtu = pick({1024U, 4096U})},
                      .send = {.first_psn = Psn(0xFFFFFF - random.Below(99))}};
  // The receives' numbers wrap, or pass the half of their range.
  const message::ReceiveNumber first(pick({0U, 1U << 30}) - random.Below(99));
  RcEnd a(sim, 0, setup, first);
  RcEnd b(sim, 1, setup, first);
  Connect(a, b);
  RcFlow there(sim, random, a, b);
  RcFlow back(sim, random, b, a);
  Instant next_check = sim.now();
  EXPECT_TRUE(sim.RunUntil(
      [&] {
        if (sim.now() >= next_check) {
          next_check = sim.now() + 10us;
          there.CheckOrder();
          back.CheckOrder();
        }
        return HasFailure() || (there.done() && back.done());
      },
      20s));
}

void RunModel(uint64_t first_seed, int count) {
  for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    const Bytes input = RandomBytes(50 + seed % 1000, seed);
    fuzz::Choices choices(input);
    fuzz::CheckAgainstRcModel(choices);
  }
}

TEST_P(RcRandom, AgreesWithTheModel) {
  RunModel(uint64_t{50} * GetParam(), 50);
}

TEST(DISABLED_LongRcModel, Agrees) { RunModel(3000, 100000); }

INSTANTIATE_TEST_SUITE_P(Seeds, RcRandom, testing::Range(0, 60));

}  // namespace
}  // namespace mrc::test
