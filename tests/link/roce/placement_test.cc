// What the roce link's NICs may write, and when: on model NICs under virtual
// time.

#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "link/roce/rig.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;

const QpSetup kOneSge = {.queues = {.max_sges = 1}};

// From time to time a path loses all packets, some, or only its replies, or
// holds them for long.
class Weather {
 public:
  Weather(RoceRig& rig, uint64_t seed) : rig_(rig), random_(seed) {
    rig.nics.fate = [this](const auto& packet) { return FateOf(packet); };
  }

 private:
  enum class Kind : uint8_t { kDead, kLossy, kDeaf, kSlow, kClear };
  struct Spell {
    Kind kind = Kind::kClear;
    Instant until{};
    Duration delay{};
  };

  std::optional<Duration> FateOf(const ModelNics::Packet& packet) {
    Spell& spell = spells_[packet.udp_port];
    if (rig_.sim.now() >= spell.until) {
      spell = {static_cast<Kind>(std::min(random_.Below(24), 4U)),
               rig_.sim.now() + 10us * random_.Below(1000),
               10us * random_.Below(2000)};
    }
    if (spell.kind == Kind::kDead ||
        (spell.kind == Kind::kLossy && random_.Chance(0.2)) ||
        (spell.kind == Kind::kDeaf && packet.is_reply))
      return std::nullopt;
    return spell.kind == Kind::kSlow ? spell.delay : 5us;
  }

  RoceRig& rig_;
  Random random_;
  std::map<uint16_t, Spell> spells_;
};

// Each message has a place of its own, which is checked and blanked at its
// first completion. Returns whether all are still blank long afterwards.
bool NothingLandsLate(uint64_t seed, bool writes_in_error) {
  constexpr size_t kMessages = 48;
  constexpr size_t kDepth = 4;
  constexpr size_t kSlot = 256 << 10;
  Random random(seed);
  RoceRig rig({.planes = 1 << random.Below(4), .seed = seed});
  rig.nics.writes_in_error = writes_in_error;
  const Weather weather(rig, seed);
  if (random.Chance(0.5)) SetFaults(rig.sim, "all:loss=5%");
  QpSetup setup = kOneSge;
  setup.queues.ordered_placement = random.Chance(0.25);
  Connection connection(rig.sim, setup);
  Buffer source(connection.a.host(), kSlot);
  Buffer destination(connection.b.host(), kSlot * kMessages);
  source.Randomize(seed);

  std::vector<uint32_t> sizes;
  std::vector<bool> checked(kMessages);
  const auto check = [&](const Completion& completion) {
    ASSERT_EQ(completion.status, WorkStatus::kSuccess) << "seed " << seed;
    if (checked[completion.id]) return;
    checked[completion.id] = true;
    uint8_t* const slot = destination.data() + completion.id * kSlot;
    EXPECT_EQ(std::memcmp(slot, source.data(), sizes[completion.id]), 0)
        << "seed " << seed;
    std::memset(slot, kBlank, sizes[completion.id]);
  };
  size_t completed = 0;
  const auto post = [&] {
    while (sizes.size() < std::min(kMessages, completed + kDepth)) {
      const size_t offset = sizes.size() * kSlot;
      sizes.push_back(1 + random.Below(random.Chance(0.2) ? 8192 : kSlot));
      connection.a.Write(source.Slice(0, sizes.back()), Buffer::address(offset),
                         destination.key(), 0);
    }
  };
  connection.b.on_receive = check;
  connection.a.on_send = [&](const Completion& completion) {
    check(completion);
    ++completed;
    if (rig.nics.bytes_written != 0) post();
  };
  connection.b.PostReceives(kMessages);
  // If the weather hits every trial path, messages go by UDP. Without a pause
  // all would, before another path had opened.
  for (int tries = 0; tries < 3; ++tries) {
    post();
    rig.sim.RunUntil([&] { return rig.nics.bytes_written != 0; }, 1s);
  }
  EXPECT_TRUE(rig.sim.RunUntil([&] { return completed == kMessages; }, 30s))
      << "seed " << seed;
  rig.sim.RunFor(3s);
  EXPECT_GT(rig.nics.bytes_written, 0) << "seed " << seed;
  return destination.blank();
}

TEST(RoceFence, NoByteLandsAfterItsMessageHasCompleted) {
  for (uint64_t seed = 1; seed <= 60; ++seed)
    EXPECT_TRUE(NothingLandsLate(seed, false)) << "seed " << seed;
}

TEST(DISABLED_LongRoceFence, NoByteLandsAfterItsMessageHasCompleted) {
  for (uint64_t seed = 1000; seed < 2000; ++seed)
    EXPECT_TRUE(NothingLandsLate(seed, false)) << "seed " << seed;
}

TEST(RoceFence, TheCheckFailsIfClosingAPathDoesNotStopIt) {
  int caught = 0;
  for (uint64_t seed = 1; seed <= 10; ++seed)
    caught += NothingLandsLate(seed, true) ? 0 : 1;
  EXPECT_GE(caught, 5);
}

class RocePlacement : public testing::Test {
 protected:
  static constexpr size_t kSize = 4 << 20;

  RocePlacement() { source_.Randomize(1); }

  void Write(Endpoint& from, uint32_t rkey, size_t size = kSize) {
    from.Write(source_.Slice(0, size), Buffer::address(), rkey);
  }
  // Runs until some of a Write has landed, and holds the rest in the network.
  void StartSlowWrite(Endpoint& from, Buffer& destination) {
    Write(from, destination.key());
    ASSERT_TRUE(rig_.sim.RunUntil(
        [&] { return rig_.nics.bytes_written > kSize / 8; }, 1s));
    rig_.nics.fate = [](const auto&) { return 300us; };
    rig_.sim.RunFor(20us);
    rig_.nics.fate = [](const auto&) { return 5us; };
  }
  // Whether a new Write of the connection arrives whole, and placed.
  bool StillPlaces(Connection& connection) {
    Buffer other(rig_.sim.host(1), kSize);
    const uint64_t before = rig_.nics.bytes_written;
    connection.a.sends.clear();
    Write(connection.a, other.key());
    rig_.sim.RunFor(1s);
    return Statuses(connection.a.sends) == std::vector{WorkStatus::kSuccess} &&
           other.Read(0, kSize) == source_.Read(0, kSize) &&
           rig_.nics.bytes_written >= before + kSize;
  }

  RoceRig rig_{{.planes = 2}};
  Connection first_{rig_.sim};
  Connection second_{rig_.sim};
  Buffer source_{rig_.sim.host(0), kSize};
  Buffer destination_{rig_.sim.host(1), kSize};
};

TEST_F(RocePlacement, EverySizeAndKindOfWriteIsExact) {
  Stream stream(
      rig_.sim, first_.a, first_.b,
      {.messages = 600,
       .sizes = {0, 1, 4096, 4097, 65535, 65536, 65537, 131072, 300001},
       .signaled_share = 0.5});
  EXPECT_TRUE(stream.Finish());
  EXPECT_GT(rig_.nics.bytes_written, 0);
  EXPECT_LT(rig_.nics.bytes_written, stream.bytes());
}

TEST_F(RocePlacement, NothingLandsAfterTheRegionIsDeregistered) {
  StartSlowWrite(first_.a, destination_);
  rig_.sim.host(1).Deregister(destination_.key());
  destination_.Clear();
  // It has the same address, and the same keys on the NICs.
  Buffer successor(rig_.sim.host(1), kSize);
  rig_.sim.RunFor(1s);
  EXPECT_TRUE(destination_.blank());
  EXPECT_TRUE(successor.blank());
  EXPECT_THAT(Statuses(first_.a.sends), ElementsAre(WorkStatus::kRemoteAccess));
  EXPECT_TRUE(StillPlaces(second_));
}

TEST_F(RocePlacement, NothingLandsAfterTheRespondersQpIsDestroyed) {
  StartSlowWrite(first_.a, destination_);
  first_.b.Destroy();
  destination_.Clear();
  rig_.sim.RunFor(15s);
  EXPECT_TRUE(destination_.blank());
  EXPECT_THAT(Statuses(first_.a.sends),
              ElementsAre(WorkStatus::kRetryExceeded));
  EXPECT_TRUE(StillPlaces(second_));
}

TEST_F(RocePlacement, TheSourceIsNotReadAfterItsQpIsDestroyed) {
  rig_.nics.port_rate = Rate::Gbps(1);
  StartSlowWrite(first_.a, destination_);
  first_.a.Destroy();
  std::memset(source_.data(), 0, kSize);
  rig_.sim.RunFor(1s);
  const Bytes zeros(64);
  const Bytes landed = destination_.Read(0, kSize);
  EXPECT_EQ(
      std::search(landed.begin(), landed.end(), zeros.begin(), zeros.end()),
      landed.end());
}

TEST_F(RocePlacement, ABadKeyFailsOnlyItsOwnQp) {
  Stream stream(rig_.sim, second_.a, second_.b);
  rig_.sim.RunFor(1ms);
  Write(first_.a, destination_.key() + 100);
  rig_.sim.RunFor(5ms);
  EXPECT_THAT(Statuses(first_.a.sends), ElementsAre(WorkStatus::kRemoteAccess));
  EXPECT_TRUE(stream.Finish());
}

TEST_F(RocePlacement, AWriteBeyondItsRegionFails) {
  Buffer small(rig_.sim.host(1), kSize - 1);
  Write(first_.a, small.key());
  rig_.sim.RunFor(1s);
  EXPECT_THAT(Statuses(first_.a.sends), ElementsAre(WorkStatus::kRemoteAccess));
}

TEST_F(RocePlacement, ARegionOfAnotherDomainIsNotWritten) {
  Buffer foreign(rig_.sim.host(1), kSize, {.domain = 7, .remote_write = true});
  Write(first_.a, foreign.key());
  rig_.sim.RunFor(1s);
  EXPECT_THAT(Statuses(first_.a.sends), ElementsAre(WorkStatus::kRemoteAccess));
  EXPECT_TRUE(foreign.blank());
}

TEST_F(RocePlacement, MemoryThatANicRefusesIsCopied) {
  rig_.nics.refusal = [](size_t, bool) { return EFAULT; };
  Buffer refused(rig_.sim.host(1), kSize);
  Write(first_.a, refused.key());
  rig_.sim.RunFor(1s);
  EXPECT_THAT(Statuses(first_.a.sends), ElementsAre(WorkStatus::kSuccess));
  EXPECT_EQ(refused.Read(0, kSize), source_.Read(0, kSize));
  EXPECT_EQ(rig_.nics.bytes_written, 0);
}

TEST_F(RocePlacement, AWriteToAGpuCompletesOnlyAfterItsFlush) {
  Buffer gpu(rig_.sim.host(1), kSize, {.remote_write = true, .late = true});
  first_.b.PostReceives(1);
  first_.a.Write(source_.Slice(0, 65536), Buffer::address(), gpu.key(), 1);
  ASSERT_TRUE(
      rig_.sim.RunUntil([&] { return rig_.nics.bytes_written == 65536; }, 1s));
  const Instant landed = rig_.sim.now();
  ASSERT_TRUE(
      rig_.sim.RunUntil([&] { return !first_.b.receives.empty(); }, 1s));
  EXPECT_GE(rig_.sim.now() - landed, rig_.sim.config().placement_delay);
}

// A program may spin on the last byte of a Write, or on a flag after it.
TEST(RoceOrder, WhereItIsPromisedNoWriteOvertakesAnother) {
  constexpr size_t kSize = 300000;
  constexpr size_t kMessages = 12;
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    RoceRig rig({.planes = 4, .seed = seed});
    const Weather weather(rig, seed);
    Connection connection(rig.sim, {.queues = {.ordered_placement = true}});
    Buffer source(connection.a.host(), kSize);
    Buffer destination(connection.b.host(), kSize * kMessages);
    std::memset(source.data(), 1, kSize);
    const auto size_of = [&](size_t message) {
      return message % 3 == 2 ? 8 : kSize;
    };
    for (size_t message = 0; message < kMessages; ++message) {
      connection.a.Write(source.Slice(0, size_of(message)),
                         Buffer::address(message * kSize), destination.key());
    }
    size_t whole = 0;
    const auto watch = [&] {
      for (size_t message = whole; message < kMessages; ++message) {
        const uint8_t* const slot = destination.data() + message * kSize;
        if (slot[size_of(message) - 1] == kBlank) continue;
        EXPECT_EQ(message, whole++);
        EXPECT_EQ(std::memcmp(slot, source.data(), size_of(message)), 0);
      }
      return whole >= kMessages;
    };
    ASSERT_TRUE(rig.sim.RunUntil(watch, 30s));
    EXPECT_GE(rig.nics.bytes_written, 8 * kSize);
  }
}

}  // namespace
}  // namespace mrc::test
