// What the API tests share: a private fabric, and owners for the API's objects.
// A step of set-up that fails throws, which fails the test.

#ifndef MRC_TESTS_API_RIG_H_
#define MRC_TESTS_API_RIG_H_

#include <gtest/gtest.h>
#include <mrc.h>
#include <mrc_ext.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace mrc::test {

// Fails the test if the API refuses.
struct Destroyer {
  void operator()(ibv_context* verbs) const;
  void operator()(ibv_pd* pd) const;
  void operator()(ibv_mr* mr) const;
  void operator()(ibv_comp_channel* channel) const;
  void operator()(ibv_cq* cq) const;
  void operator()(ibv_qp* qp) const;
  void operator()(mrc_context* context) const;
  void operator()(mrc_comp_channel* channel) const;
  void operator()(mrc_cq* cq) const;
  void operator()(mrc_qp_hint* hint) const;
  void operator()(mrc_qp* qp) const;
};
template <typename T>
using Owned = std::unique_ptr<T, Destroyer>;

// Throws, with the library's last error, unless `ok`.
void Require(bool ok);

template <typename T>
Owned<T> Own(T* object) {
  Require(object != nullptr);
  return Owned<T>(object);
}

// Sets up two devices, mrc0 and mrc1, which are two hosts of a new fabric.
class ApiTest : public testing::Test {
 protected:
  ApiTest();
  ~ApiTest() override;

  // Each applies to the devices that are opened afterwards.
  static void Set(const char* variable, const std::string& value);
  void Configure(const std::string& keys_of_each_device) const;

  const std::string folder_;
};

// Null if it is not listed, or cannot be opened.
ibv_context* OpenDevice(const std::string& name);

struct Host {
  explicit Host(const std::string& name = "mrc0");

  Owned<mrc_cq> NewCq(int entries = 1024,
                      mrc_comp_channel* channel = nullptr) const;
  Owned<mrc_comp_channel> NewChannel() const;
  Owned<mrc_qp_hint> NewHint() const;
  // 64 requests each way, 4 scatter entries and 64 inline bytes.
  mrc_qp_init_attr QpInitAttr(mrc_cq* cq) const;
  // Waits for one, which the caller must acknowledge.
  mrc_async_event NextEvent() const;
  uint64_t Counter(const std::string& name, mrc_qp* qp = nullptr) const;

  Owned<ibv_context> verbs;
  Owned<mrc_context> context;
  Owned<ibv_pd> pd;
  ibv_gid gid{};
};

inline constexpr int kWritable =
    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

// Addresses that nothing else in the process takes while they are unmapped.
void* FarAway();

// Zeroed memory in a mapping of its own.
class Pages {
 public:
  explicit Pages(size_t size, void* at = nullptr);
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages();

  uint8_t* data() const { return bytes_.data(); }
  size_t size() const { return bytes_.size(); }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(data()); }
  void Fill(int seed) const;
  // Whether the first `count` bytes are as Fill(seed) makes them.
  bool Holds(int seed, size_t count) const;
  // Any later access faults, as if unmapped, but the range is not reused.
  void Revoke() const;

 private:
  std::span<uint8_t> bytes_;
};

// What one end tells the other.
struct Address {
  ibv_gid gid;
  uint32_t qpn;
  uint32_t rkey;
  uint64_t memory;
};

// The arguments of one mrc_modify_qp.
struct Change {
  static Change To(ibv_qp_state state);
  static Change ToRtr(const Address& peer);
  // Gives up after 8 periods of 1.024 us x 2^timeout.
  static Change ToRts(uint8_t timeout);

  int ApplyTo(mrc_qp* qp) const;

  ibv_qp_attr verbs{};
  int verbs_mask = 0;
  mrc_qp_attr mrc{};
  int mrc_mask = 0;
};

// A request and its one scatter entry.
struct Write : ibv_send_wr {
  Write(const ibv_sge& source, const Address& target, uint64_t id);
  Write(const Write&) = delete;
  Write& operator=(const Write&) = delete;

  ibv_sge sge;
};

// A QP in RESET, and a registered buffer.
struct Endpoint {
  static constexpr size_t kSize = 1 << 20;

  // Makes its own CQ unless given one.
  explicit Endpoint(const Host& host, mrc_cq* shared_cq = nullptr,
                    size_t size = kSize);

  Address address() const;
  ibv_qp_state state() const;
  std::string error() const;
  void Connect(const Address& to, const Change& rts = Change::To(IBV_QPS_RTS));

  // Signalled, from the start of this buffer to the start of the peer's.
  Write NewWrite(uint32_t size, uint64_t id = 0) const;
  int Post(ibv_send_wr& wr) const;
  void PostWrite(uint32_t size, uint64_t id = 0) const;
  // The immediate is the id.
  void PostImmediate(uint32_t size, uint32_t id, unsigned flags = 0) const;
  void PostReceive(uint64_t id = 0) const;

  const Host& host;
  Pages memory;
  Owned<ibv_mr> mr;
  Owned<mrc_cq> own_cq;
  mrc_cq* cq;
  Owned<mrc_qp> qp;
  Address peer{};
};

void Connect(Endpoint& a, Endpoint& b);

// Two endpoints on two hosts, connected.
class ConnectedTest : public ApiTest {
 protected:
  ConnectedTest() { Connect(a_, b_); }

  Host host_a_{"mrc0"};
  Host host_b_{"mrc1"};
  Endpoint a_{host_a_};
  Endpoint b_{host_b_};
};

// These throw if it takes so long that it must be a hang.
void Await(const std::function<bool()>& condition);
std::vector<ibv_wc> AwaitCompletions(mrc_cq* cq, size_t count);
inline ibv_wc AwaitCompletion(mrc_cq* cq) { return AwaitCompletions(cq, 1)[0]; }

bool IsReadable(int fd, int timeout_ms = 0);
void MakeNonBlocking(int fd);
int CountEntries(const char* folder);

// Whether a call returned -1 or NULL, as `failed` says, or else `error`; set
// errno to `error`; and left a last error that contains `text`.
testing::AssertionResult Failed(bool failed, int error, const char* text);

#define EXPECT_FAILS_WITH(failure, call, error, text) \
  EXPECT_TRUE((errno = 0, Failed((call) == (failure), error, text))) << #call
#define EXPECT_ERRNO(call, error, text) \
  EXPECT_FAILS_WITH(error, call, error, text)
#define EXPECT_MINUS_ONE(call, error, text) \
  EXPECT_FAILS_WITH(-1, call, error, text)
#define EXPECT_NULL(call, error, text) \
  EXPECT_FAILS_WITH(nullptr, call, error, text)

// A forked process, and a socket to it. Killed on destruction.
class Child {
 public:
  // The child exits with 0 if `body` returns with no failure.
  explicit Child(const std::function<void(const Child& parent)>& body);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // Tells the other process `mine`, and returns what it tells.
  Address Exchange(const Address& mine = {}) const;
  // Returns once all of its threads have stopped.
  void Stop() const;
  void Continue() const;
  void Kill();
  bool Succeeds();

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_API_RIG_H_
