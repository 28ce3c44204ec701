#include "api/rig.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <thread>
#include <utility>

namespace mrc::test {
namespace {

constexpr int kPatienceMs = 30000;

std::string NewFolder() {
  std::string path = testing::TempDir() + "mrc-api-XXXXXX";
  Require(mkdtemp(path.data()) != nullptr);
  return path;
}

void ExpectZero(int result) { EXPECT_EQ(result, 0) << mrc_ext_last_error(); }

uint8_t PatternAt(int seed, size_t offset) {
  return static_cast<uint8_t>(1 + (seed + offset) % 251);
}

}  // namespace

void Destroyer::operator()(ibv_context* verbs) const {
  ExpectZero(ibv_close_device(verbs));
}
void Destroyer::operator()(ibv_pd* pd) const { ExpectZero(ibv_dealloc_pd(pd)); }
void Destroyer::operator()(ibv_mr* mr) const { ExpectZero(ibv_dereg_mr(mr)); }
void Destroyer::operator()(ibv_comp_channel* channel) const {
  ExpectZero(ibv_destroy_comp_channel(channel));
}
void Destroyer::operator()(ibv_cq* cq) const { ExpectZero(ibv_destroy_cq(cq)); }
void Destroyer::operator()(ibv_qp* qp) const { ExpectZero(ibv_destroy_qp(qp)); }
void Destroyer::operator()(mrc_context* context) const {
  ExpectZero(mrc_destroy_context(context));
}
void Destroyer::operator()(mrc_comp_channel* channel) const {
  ExpectZero(mrc_destroy_comp_channel(channel));
}
void Destroyer::operator()(mrc_cq* cq) const { ExpectZero(mrc_destroy_cq(cq)); }
void Destroyer::operator()(mrc_qp_hint* hint) const {
  ExpectZero(mrc_destroy_qp_hint(hint));
}
void Destroyer::operator()(mrc_qp* qp) const { ExpectZero(mrc_destroy_qp(qp)); }

void Require(bool ok) {
  if (ok) return;
  throw std::runtime_error(std::string("a step failed; the last error is: ") +
                           mrc_ext_last_error());
}

ApiTest::ApiTest() : folder_(NewFolder()) {
  for (const char* variable :
       {"MRC_DEVICE", "MRC_HOST", "MRC_FAULTS", "MRC_PCAP", "MRC_STRICT"}) {
    unsetenv(variable);
  }
  Set("MRC_RUNTIME_DIR", folder_ + "/run");
  Configure("");
}

ApiTest::~ApiTest() { std::filesystem::remove_all(folder_); }

void ApiTest::Set(const char* variable, const std::string& value) {
  Require(setenv(variable, value.c_str(), 1) == 0);
}

void ApiTest::Configure(const std::string& keys_of_each_device) const {
  const std::string path = folder_ + "/devices.toml";
  std::ofstream file(path);
  file << "version = 1\n";
  for (const char* name : {"mrc0", "mrc1"}) {
    file << "[[device]]\nname = '" << name << "'\nlink = 'local'\n"
         << keys_of_each_device << "\n";
  }
  Set("MRC_CONFIG", path);
}

ibv_context* OpenDevice(const std::string& name) {
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(
      ibv_get_device_list(nullptr), ibv_free_device_list);
  for (ibv_device** at = list.get(); at != nullptr && *at != nullptr; ++at) {
    if (ibv_get_device_name(*at) == name) return ibv_open_device(*at);
  }
  return nullptr;
}

Host::Host(const std::string& name)
    : verbs(Own(OpenDevice(name))),
      context(Own(mrc_create_context(verbs.get(), nullptr))),
      pd(Own(ibv_alloc_pd(verbs.get()))) {
  Require(ibv_query_gid(verbs.get(), 1, 0, &gid) == 0);
}

Owned<mrc_cq> Host::NewCq(int entries, mrc_comp_channel* channel) const {
  return Own(mrc_create_cq(context.get(), entries, nullptr, channel, 0));
}

Owned<mrc_comp_channel> Host::NewChannel() const {
  mrc_comp_channel* channel = nullptr;
  Require(mrc_create_comp_channel(context.get(), &channel) == 0);
  return Own(channel);
}

Owned<mrc_qp_hint> Host::NewHint() const {
  mrc_qp_hint_init_attr init{};
  return Own(mrc_create_qp_hint(context.get(), &init));
}

mrc_qp_init_attr Host::QpInitAttr(mrc_cq* cq) const {
  mrc_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = cq;
  attr.cap = {.max_send_wr = 64,
              .max_recv_wr = 64,
              .max_send_sge = 4,
              .max_recv_sge = 1,
              .max_inline_data = 64};
  attr.pd = pd.get();
  return attr;
}

mrc_async_event Host::NextEvent() const {
  Await([&] { return IsReadable(verbs->async_fd, 10); });
  mrc_async_event event{};
  Require(mrc_get_async_event(context.get(), &event) == 0);
  return event;
}

uint64_t Host::Counter(const std::string& name, mrc_qp* qp) const {
  std::array<mrc_ext_counter, 256> counters{};
  const int count = mrc_ext_query_counters(context.get(), qp, counters.data(),
                                           counters.size());
  for (int i = 0; i < count; ++i) {
    if (counters.at(i).name == name) return counters[i].value;
  }
  throw std::runtime_error("there is no counter called " + name);
}

void* FarAway() {
#if defined(__SANITIZE_ADDRESS__)
  return reinterpret_cast<void*>(uintptr_t{0x2000} << 32);  // Past its shadow.
#else
  return reinterpret_cast<void*>(uintptr_t{0x4E00} << 24);
#endif
}

Pages::Pages(size_t size, void* at) {
  void* memory = mmap(at, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  Require(memory != MAP_FAILED);
  bytes_ = {static_cast<uint8_t*>(memory), size};
}

Pages::~Pages() { munmap(data(), size()); }

void Pages::Fill(int seed) const {
  uint8_t* const bytes = data();
  for (size_t i = 0, n = size(); i < n; ++i) bytes[i] = PatternAt(seed, i);
}

bool Pages::Holds(int seed, size_t count) const {
  const uint8_t* const bytes = data();
  for (size_t i = 0; i < count; ++i) {
    if (bytes[i] != PatternAt(seed, i)) return false;
  }
  return true;
}

void Pages::Revoke() const {
  Require(mmap(data(), size(), PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == data());
}

Change Change::To(ibv_qp_state state) {
  Change change;
  change.verbs.qp_state = state;
  change.verbs_mask = IBV_QP_STATE;
  return change;
}

Change Change::ToRtr(const Address& peer) {
  Change change = To(IBV_QPS_RTR);
  change.verbs.ah_attr.is_global = 1;
  change.verbs.ah_attr.grh.dgid = peer.gid;
  change.verbs.dest_qp_num = peer.qpn;
  change.verbs_mask |= IBV_QP_AV | IBV_QP_DEST_QPN;
  return change;
}

Change Change::ToRts(uint8_t timeout) {
  Change change = To(IBV_QPS_RTS);
  change.mrc.timeout = timeout;
  change.mrc.retry = {.linear_cnt = 7, .exp_cnt = 0};
  change.mrc_mask = MRC_QP_TIMEOUT | MRC_QP_RETRY_CNT;
  return change;
}

int Change::ApplyTo(mrc_qp* qp) const {
  Change copy = *this;
  return mrc_modify_qp(qp, &copy.verbs, verbs_mask, &copy.mrc, mrc_mask);
}

Write::Write(const ibv_sge& source, const Address& target, uint64_t id)
    : ibv_send_wr{}, sge(source) {
  wr_id = id;
  sg_list = &sge;
  num_sge = 1;
  opcode = IBV_WR_RDMA_WRITE;
  send_flags = IBV_SEND_SIGNALED;
  wr.rdma = {.remote_addr = target.memory, .rkey = target.rkey};
}

Endpoint::Endpoint(const Host& host, mrc_cq* shared_cq, size_t size)
    : host(host),
      memory(size),
      mr(Own(ibv_reg_mr(host.pd.get(), memory.data(), size, kWritable))),
      own_cq(shared_cq == nullptr ? host.NewCq() : nullptr),
      cq(shared_cq == nullptr ? own_cq.get() : shared_cq) {
  mrc_qp_init_attr attr = host.QpInitAttr(cq);
  qp = Own(mrc_create_qp(host.context.get(), &attr));
}

Address Endpoint::address() const {
  Address address{host.gid, 0, mr->rkey, memory.address()};
  Require(mrc_get_qpn(qp.get(), &address.qpn) == 0);
  return address;
}

ibv_qp_state Endpoint::state() const {
  ibv_qp_attr attr{};
  Require(mrc_query_qp(qp.get(), &attr, IBV_QP_STATE, nullptr, 0, nullptr) ==
          0);
  return attr.qp_state;
}

std::string Endpoint::error() const {
  std::array<char, 512> text{};
  Require(mrc_ext_qp_error(qp.get(), text.data(), text.size()) >= 0);
  return text.data();
}

void Endpoint::Connect(const Address& to, const Change& rts) {
  peer = to;
  Require(Change::To(IBV_QPS_INIT).ApplyTo(qp.get()) == 0);
  Require(Change::ToRtr(to).ApplyTo(qp.get()) == 0);
  Require(rts.ApplyTo(qp.get()) == 0);
}

Write Endpoint::NewWrite(uint32_t size, uint64_t id) const {
  return {{memory.address(), size, mr->lkey}, peer, id};
}

int Endpoint::Post(ibv_send_wr& wr) const {
  ibv_send_wr* bad = nullptr;
  return mrc_post_send(qp.get(), &wr, &bad);
}

void Endpoint::PostWrite(uint32_t size, uint64_t id) const {
  Write write = NewWrite(size, id);
  Require(Post(write) == 0);
}

void Endpoint::PostImmediate(uint32_t size, uint32_t id, unsigned flags) const {
  Write write = NewWrite(size, id);
  write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  write.imm_data = htonl(id);
  write.send_flags |= flags;
  Require(Post(write) == 0);
}

void Endpoint::PostReceive(uint64_t id) const {
  ibv_recv_wr wr{};
  wr.wr_id = id;
  ibv_recv_wr* bad = nullptr;
  Require(mrc_post_recv(qp.get(), &wr, &bad) == 0);
}

void Connect(Endpoint& a, Endpoint& b) {
  a.Connect(b.address());
  b.Connect(a.address());
}

void Await(const std::function<bool()>& condition) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::milliseconds(kPatienceMs);
  while (!condition()) {
    if (Clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::yield();
  }
}

std::vector<ibv_wc> AwaitCompletions(mrc_cq* cq, size_t count) {
  std::vector<ibv_wc> completions(count);
  size_t have = 0;
  Await([&] {
    const int got =
        mrc_poll_cq(cq, static_cast<int>(count - have), &completions[have]);
    Require(got >= 0);
    have += got;
    return have == count;
  });
  return completions;
}

bool IsReadable(int fd, int timeout_ms) {
  pollfd request{.fd = fd, .events = POLLIN, .revents = 0};
  return poll(&request, 1, timeout_ms) == 1;
}

void MakeNonBlocking(int fd) {
  Require(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0);
}

int CountEntries(const char* folder) {
  return static_cast<int>(
      std::distance(std::filesystem::directory_iterator(folder), {}));
}

testing::AssertionResult Failed(bool failed, int error, const char* text) {
  const int actual = errno;
  const std::string message = mrc_ext_last_error();
  if (failed && actual == error && message.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << (failed ? "" : "wrong result; ") << "errno is " << actual
         << ", wanted " << error << "; the last error is '" << message
         << "', wanted '" << text << "'";
}

Child::Child(const std::function<void(const Child& parent)>& body) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0);
  std::fflush(nullptr);
  pid_ = fork();
  Require(pid_ >= 0);
  socket_ = ends[pid_ == 0 ? 0 : 1];
  close(ends[pid_ == 0 ? 1 : 0]);
  if (pid_ != 0) return;
  try {
    body(*this);
  } catch (const std::exception& exception) {
    ADD_FAILURE() << exception.what();
  }
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Child::~Child() {
  Kill();
  close(socket_);
}

Address Child::Exchange(const Address& mine) const {
  Address theirs{};
  Require(send(socket_, &mine, sizeof mine, MSG_NOSIGNAL) == sizeof mine);
  Require(IsReadable(socket_, kPatienceMs));
  Require(recv(socket_, &theirs, sizeof theirs, 0) == sizeof theirs);
  return theirs;
}

void Child::Stop() const {
  Require(kill(pid_, SIGSTOP) == 0);
  int status = 0;
  Require(waitpid(pid_, &status, WUNTRACED) == pid_ && WIFSTOPPED(status));
}

void Child::Continue() const { Require(kill(pid_, SIGCONT) == 0); }

void Child::Kill() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

bool Child::Succeeds() {
  int status = -1;
  Await([&] {
    usleep(1000);
    return waitpid(pid_, &status, WNOHANG) == pid_;
  });
  pid_ = 0;
  return status == 0;
}

}  // namespace mrc::test
