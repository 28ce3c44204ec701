// Calls the plugin as NCCL does. It finds functions by their slot and
// properties by their offset, so that it shares no declaration with the plugin.

#ifndef MRC_TESTS_NCCL_NET_H_
#define MRC_TESTS_NCCL_NET_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace mrc::test {

enum NcclResult {
  kNcclSuccess = 0,
  kNcclSystemError = 2,
  kNcclInternalError = 3,
  kNcclInvalidUsage = 5,
  kNcclRemoteError = 6,
};

using NcclHandle = std::array<char, 128>;

struct NcclBuffer {
  void* address;
  size_t size;
  int tag;
  void* region;
};

class Net {
 public:
  // Loads the plugin. It ends the program if it cannot.
  explicit Net(int version);
  Net(const Net&) = delete;
  Net& operator=(const Net&) = delete;
  // Finalizes, if Init has succeeded, and unloads.
  ~Net();

  // All that has been logged since the last Net was made. It also goes to
  // standard error.
  static std::string Log();

  int Init(int traffic_class = -1);
  int CountDevices();
  // The numbers, and "name=..." with the value 1.
  std::map<std::string, int64_t> Properties(int device = 0);

  int Listen(NcclHandle& handle, void** listener, int device = 0);
  int Connect(NcclHandle& handle, void** sender);
  int Accept(void* listener, void** receiver);
  int Register(void* connection, void* address, size_t size, void** region);
  // As a dma-buf, unless `fd` is -1.
  int RegisterCuda(void* connection, void* address, size_t size, int fd,
                   void** region);
  int Deregister(void* connection, void* region);
  int Send(void* sender, const NcclBuffer& buffer, void** request);
  // `polled` says that the GPU will watch the data, as for LL and LL128.
  int Receive(void* receiver, std::span<const NcclBuffer> buffers,
              void** request, bool polled = true);
  int Flush(void* receiver, NcclBuffer buffer, void** request);
  int Test(void* request, int* done, int* sizes);
  int CloseSend(void* sender) { return Call(14, sender); }
  int CloseReceive(void* receiver) { return Call(15, receiver); }
  int CloseListen(void* listener) { return Call(16, listener); }

 private:
  template <typename... Arguments>
  int Call(int slot, Arguments... arguments) {
    return reinterpret_cast<int (*)(Arguments...)>(table_[slot])(arguments...);
  }

  const int version_;
  void* library_;
  void** table_;
  void* context_ = nullptr;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_NCCL_NET_H_
