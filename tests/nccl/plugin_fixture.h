// Both ends of a connection on one thread, on a fabric of their own.

#ifndef MRC_TESTS_NCCL_PLUGIN_FIXTURE_H_
#define MRC_TESTS_NCCL_PLUGIN_FIXTURE_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>
#include <utility>

#include "nccl/net.h"

namespace mrc::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using namespace std::chrono_literals;

inline constexpr size_t kHalf = 4 << 20;

template <typename Condition>
bool Soon(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

inline size_t CountEntries(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

class Plugin : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    for (const char* name :
         {"MRC_CONFIG", "MRC_FAULTS", "MRC_PCAP", "NCCL_PROTO", "NCCL_MRC_QPS",
          "NCCL_MRC_CUDA", "NCCL_MRC_TIMEOUT_MS", "MRC_ENGINES",
          "NCCL_NET_SHARED_BUFFERS"}) {
      unsetenv(name);
    }
    setenv("MRC_RUNTIME_DIR", folder_.c_str(), 1);
    setenv("MRC_DEVICE", "mrc0", 1);
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    for (size_t i = 0; i < kHalf; ++i) memory_[i] = 1 + i % 251;
  }

  void TearDown() override {
    Close();
    net_.reset();
    std::filesystem::remove_all(folder_);
  }

  int Init() { return net_.emplace(12).Init(); }

  void Configure(const std::string& text) {
    std::ofstream(folder_ + "/config.toml") << text;
    setenv("MRC_CONFIG", (folder_ + "/config.toml").c_str(), 1);
  }

  void Listen() {
    if (!net_) {
      ASSERT_EQ(Init(), kNcclSuccess);
    }
    ASSERT_EQ(net_->Listen(handle_, &listener_), kNcclSuccess);
  }

  void Connect() {
    if (listener_ == nullptr) Listen();
    ASSERT_TRUE(Soon([&] {
      return (!sender_ && net_->Connect(handle_, &sender_) != kNcclSuccess) ||
             (!receiver_ && net_->Accept(listener_, &receiver_) != 0) ||
             (sender_ && receiver_);
    }));
    ASSERT_TRUE(sender_ && receiver_);
    net_->CloseListen(std::exchange(listener_, nullptr));
    ASSERT_EQ(net_->Register(sender_, memory_.data(), 2 * kHalf, &region_), 0);
  }

  void Close() {
    if (region_) net_->Deregister(sender_, std::exchange(region_, nullptr));
    if (sender_) net_->CloseSend(std::exchange(sender_, nullptr));
    if (receiver_) net_->CloseReceive(std::exchange(receiver_, nullptr));
    if (listener_) net_->CloseListen(std::exchange(listener_, nullptr));
  }

  NcclBuffer Source(size_t at, size_t size, int tag = 0) {
    return {&memory_[at], size, tag, region_};
  }
  NcclBuffer Target(size_t at, size_t size, int tag = 0) {
    return Source(kHalf + at, size, tag);
  }

  void* Receive(const std::vector<NcclBuffer>& buffers, bool polled = true) {
    void* request = nullptr;
    EXPECT_EQ(net_->Receive(receiver_, buffers, &request, polled),
              kNcclSuccess);
    return request;
  }

  // Tries until the plugin takes it, or fails.
  void* Send(const NcclBuffer& buffer, int expected = kNcclSuccess) {
    void* request = nullptr;
    int result = 0;
    EXPECT_TRUE(Soon([&] {
      result = net_->Send(sender_, buffer, &request);
      return result != kNcclSuccess || request != nullptr;
    }));
    EXPECT_EQ(result, expected);
    return request;
  }

  // The sizes that it reports.
  std::vector<int> Await(void* request, int expected = kNcclSuccess) {
    std::vector<int> sizes(9, -1);
    int done = 0;
    int result = 0;
    EXPECT_TRUE(request != nullptr && Soon([&] {
                  result = net_->Test(request, &done, sizes.data());
                  return result != kNcclSuccess || done != 0;
                }));
    EXPECT_EQ(result, expected);
    std::erase(sizes, -1);
    return sizes;
  }

  // Also that the next byte is untouched.
  bool Landed(size_t from, size_t to, size_t size) {
    return std::memcmp(&memory_[from], &memory_[kHalf + to], size) == 0 &&
           memory_[kHalf + to + size] == 0;
  }

  std::string folder_ = testing::TempDir() + "mrc-nccl-XXXXXX";
  std::optional<Net> net_;
  NcclHandle handle_{};
  void* listener_ = nullptr;
  void* sender_ = nullptr;
  void* receiver_ = nullptr;
  void* region_ = nullptr;
  std::vector<uint8_t> memory_ = std::vector<uint8_t>(2 * kHalf);
};

}  // namespace mrc::test

#endif  // MRC_TESTS_NCCL_PLUGIN_FIXTURE_H_
