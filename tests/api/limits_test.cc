// The limits of docs/limits.md: each can be used, and one more is refused.

#include <arpa/inet.h>
#include <fcntl.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "api/rig.h"

namespace mrc::test {
namespace {

class LimitsTest : public ApiTest {
 protected:
  ~LimitsTest() override {
    for (const int fd : held_) close(fd);
  }

  // As `count` other processes would.
  void LockFirstBytes(const std::string& file, int count) {
    held_.push_back(open((folder_ + "/run/" + file).c_str(), O_RDWR));
    struct flock lock {};
    lock.l_type = F_WRLCK;
    lock.l_len = count;
    Require(fcntl(held_.back(), F_OFD_SETLK, &lock) == 0);
  }
  void Unlock() { close(std::exchange(held_.back(), -1)); }

  // On a loopback address of this process's own.
  void ConfigureUdp() const {
    std::ofstream(folder_ + "/devices.toml")
        << "[[device]]\nlink = 'udp'\naddress = '" << udp_address_
        << "'\nudp_port = " << kFirstPort << "\nudp.interfaces = ['lo']\n";
  }
  void TakePort(int port) {
    held_.push_back(socket(AF_INET, SOCK_DGRAM, 0));
    const sockaddr_in address{
        AF_INET, htons(port), {inet_addr(udp_address_.c_str())}, {}};
    Require(bind(held_.back(), reinterpret_cast<const sockaddr*>(&address),
                 sizeof address) == 0);
  }

  static constexpr int kFirstPort = 9000;
  const std::string udp_address_ = "127.77." +
                                   std::to_string(getpid() / 250 % 250) + "." +
                                   std::to_string(1 + getpid() % 250);
  std::vector<int> held_;
};

void Reshape(Endpoint& end, const ibv_qp_cap& cap) {
  mrc_qp_init_attr attr = end.host.QpInitAttr(end.cq);
  attr.cap = cap;
  end.qp = Own(mrc_create_qp(end.host.context.get(), &attr));
}

TEST_F(LimitsTest, CqEntries) {
  const Host host;
  EXPECT_NO_THROW(host.NewCq(1 << 22));
  EXPECT_NULL(
      mrc_create_cq(host.context.get(), (1 << 22) + 1, nullptr, nullptr, 0),
      EINVAL, "1 to 4194304");
}

TEST_F(LimitsTest, QpsWhicheverEngineHasRoom) {
  Configure("engines = 2");
  const Host host;
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(host.verbs.get(), &device), 0);
  ASSERT_EQ(device.max_qp, 2 * 32768);
  const auto cq = host.NewCq();
  mrc_qp_init_attr attr = host.QpInitAttr(cq.get());
  attr.cap = {};
  const auto create = [&] { return mrc_create_qp(host.context.get(), &attr); };
  std::vector<Owned<mrc_qp>> qps(device.max_qp);
  for (Owned<mrc_qp>& qp : qps) qp = Own(create());
  EXPECT_NULL(create(), ENOMEM, "at most 32768 QPs");
  // The room stays on one engine, and the turn does not.
  for (int i = 0; i < 3; ++i) {
    qps[0].reset();
    qps[0] = Own(create());
  }
}

TEST_F(LimitsTest, RequestsInAQueue) {
  constexpr uint32_t kMost = 32768;
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  const auto cq_a = host_a.NewCq(kMost);
  const auto cq_b = host_b.NewCq(kMost);
  Endpoint a(host_a, cq_a.get());
  Endpoint b(host_b, cq_b.get());
  for (Endpoint* end : {&a, &b}) Reshape(*end, {kMost, kMost, 1, 1, 0});

  // Nothing is answered until b connects.
  Change rts = Change::ToRts(24);
  rts.mrc.wimm.max_wimm = 1024;
  rts.mrc_mask |= MRC_QP_MAX_WIMM;
  a.Connect(b.address(), rts);
  for (uint32_t id = 0; id < kMost; ++id) a.PostImmediate(0, id);
  Write write = a.NewWrite(0);
  EXPECT_ERRNO(a.Post(write), ENOMEM, "full");
  ASSERT_EQ(Change::To(IBV_QPS_INIT).ApplyTo(b.qp.get()), 0);
  for (uint32_t id = 0; id < kMost; ++id) b.PostReceive(id);
  ibv_recv_wr receive{};
  EXPECT_MINUS_ONE(mrc_post_recv(b.qp.get(), &receive, nullptr), ENOMEM,
                   "full");

  b.Connect(a.address());
  for (mrc_cq* cq : {b.cq, a.cq}) {
    uint64_t id = 0;
    for (const ibv_wc& wc : AwaitCompletions(cq, kMost)) {
      ASSERT_EQ(wc.status, IBV_WC_SUCCESS);
      ASSERT_EQ(wc.wr_id, id++);
    }
  }
}

TEST_F(LimitsTest, ScatterEntriesAndInlineBytes) {
  const Host host;
  Endpoint a(host);
  Endpoint b(host);
  Reshape(a, {1, 1, 32, 1, 1024});
  Connect(a, b);
  a.memory.Fill(1);
  std::vector<ibv_sge> parts;
  for (size_t at = 0; at <= 1024; at += 32) {
    parts.push_back({a.memory.address() + at, 32, a.mr->lkey});
  }
  Write write = a.NewWrite(0);
  write.send_flags |= IBV_SEND_INLINE;
  write.sg_list = parts.data();
  write.num_sge = 33;
  EXPECT_ERRNO(a.Post(write), EINVAL, "max_send_sge, 32");
  write.num_sge = 32;
  ++parts[31].length;
  EXPECT_ERRNO(a.Post(write), EINVAL, "max_inline_data, 1024");
  --parts[31].length;
  ASSERT_EQ(a.Post(write), 0);
  EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(b.memory.Holds(1, 1024));
}

TEST_F(LimitsTest, TheMostEnginesPlanesAndPathsCarryData) {
  Configure("engines = 16\nplanes = 16\nfabric.t1_per_plane = 256");
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  std::deque<Endpoint> ends;
  for (int engine = 0; engine < 16; ++engine) {
    constexpr uint32_t kSize = 100'000;
    Endpoint& a = ends.emplace_back(host_a, nullptr, kSize);
    Endpoint& b = ends.emplace_back(host_b, nullptr, kSize);
    Connect(a, b);
    a.memory.Fill(engine);
    a.PostWrite(kSize);
    ASSERT_EQ(AwaitCompletion(a.cq).status, IBV_WC_SUCCESS);
    EXPECT_TRUE(b.memory.Holds(engine, kSize));
  }
  EXPECT_EQ(mrc_ext_query_paths(host_a.context.get(), &host_b.gid,
                                MRC_EXT_PATHS, nullptr, 0),
            4096);
}

TEST_F(LimitsTest, Faults) {
  std::string faults = "all:dup=1%";
  for (int count = 1; count < 4096; ++count) faults += ",all:down@9s-10s";
  Set("MRC_FAULTS", faults);
  EXPECT_NO_THROW(Host());
  Set("MRC_FAULTS", faults + ",all:down");
  EXPECT_NULL(ibv_get_device_list(nullptr), E2BIG, "more than 4096 faults");
}

TEST_F(LimitsTest, HostsOfTheLocalFabric) {
  EXPECT_NO_THROW(Host());
  LockFirstBytes("local-1.hosts", 1023);
  const Host last("mrc0");
  EXPECT_NULL(OpenDevice("mrc1"), EADDRINUSE, "all 1024 hosts");
}

TEST_F(LimitsTest, ProcessesOfADevice) {
  ConfigureUdp();
  EXPECT_NO_THROW(Host());
  const std::string locks = "control.mrc0@" + udp_address_ + "/locks";
  LockFirstBytes(locks, 1024);
  EXPECT_NULL(OpenDevice("mrc0"), EBUSY, "1024 processes");
  Unlock();
  LockFirstBytes(locks, 1023);
  EXPECT_NO_THROW(Host());
}

TEST_F(LimitsTest, EnginesAtAnAddress) {
  ConfigureUdp();
  for (int port = kFirstPort; port < kFirstPort + 253; ++port) TakePort(port);
  EXPECT_NO_THROW(Host());
  TakePort(kFirstPort + 253);
  EXPECT_NULL(OpenDevice("mrc0"), EADDRINUSE, "9000 to 9253 have no free run");
}

}  // namespace
}  // namespace mrc::test
