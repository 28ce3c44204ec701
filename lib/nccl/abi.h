// NCCL's network plugin ABI, in versions 8 (NCCL 2.20), 11 (2.28) and 12
// (2.30). The layout is NCCL's; the names are ours.

#ifndef MRC_NCCL_ABI_H_
#define MRC_NCCL_ABI_H_

#include <cstddef>
#include <cstdint>

namespace mrc::nccl {

enum class Result : int {
  kSuccess = 0,  // Also "not yet", with a null output.
  kSystemError = 2,
  kInternalError = 3,
  kInvalidUsage = 5,
  kRemoteError = 6,
};

inline constexpr size_t kHandleSize = 128;
inline constexpr int kMaxRequests = 32;
inline constexpr int kHostPointer = 0x1;
inline constexpr int kCudaPointer = 0x2;
inline constexpr int kDmaBufPointer = 0x4;
// In irecv's slot for the request: the GPU will poll the data.
inline constexpr uintptr_t kOptionalCompletion = 0x1;

enum class Level : int { kWarn = 2, kInfo = 3 };
using LogFunction = void (*)(Level level, uint64_t subsystems, const char* file,
                             int line, const char* format, ...);

struct PropertiesV8 {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int pointer_types;
  int registration_is_global;
  int speed;  // In Mb/s.
  int port;
  float latency;
  int max_connections;
  int max_group;
  int device_type;
  int device_version;
};

template <int kMaxFused>
struct FusedProperties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int pointer_types;
  int registration_is_global;
  int force_flush;
  int speed;
  int port;
  float latency;
  int max_connections;
  int max_group;
  int device_type;
  int device_version;
  int fused_count;
  int fused[kMaxFused];
  size_t max_p2p_bytes;
  size_t max_collective_bytes;
  int max_multi_request;
  // Padding in version 11.
  int16_t rail;
  int16_t plane;
};
using PropertiesV11 = FusedProperties<4>;
using PropertiesV12 = FusedProperties<8>;

struct CommunicatorConfig {
  int traffic_class;  // -1 if there is none.
};

struct PluginV8 {
  const char* name;
  Result (*init)(LogFunction log);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, PropertiesV8* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* handle, void** sender, void** offload);
  Result (*accept)(void* listener, void** receiver, void** offload);
  Result (*reg_mr)(void* connection, void* address, size_t size, int type,
                   void** region);
  Result (*reg_mr_dma_buf)(void* connection, void* address, size_t size,
                           int type, uint64_t offset, int fd, void** region);
  Result (*dereg_mr)(void* connection, void* region);
  Result (*isend)(void* sender, void* address, int size, int tag, void* region,
                  void** request);
  Result (*irecv)(void* receiver, int count, void** addresses, int* sizes,
                  int* tags, void** regions, void** request);
  Result (*iflush)(void* receiver, int count, void** addresses, int* sizes,
                   void** regions, void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_send)(void* sender);
  Result (*close_recv)(void* receiver);
  Result (*close_listen)(void* listener);
  void* get_device_mr = nullptr;
  void* irecv_consumed = nullptr;
};

template <typename Properties>
struct ContextPlugin {
  const char* name;
  Result (*init)(void** context, uint64_t communicator,
                 CommunicatorConfig* config, LogFunction log, void* profiler);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listener);
  Result (*connect)(void* context, int device, void* handle, void** sender,
                    void** offload);
  decltype(PluginV8::accept) accept;
  decltype(PluginV8::reg_mr) reg_mr;
  decltype(PluginV8::reg_mr_dma_buf) reg_mr_dma_buf;
  decltype(PluginV8::dereg_mr) dereg_mr;
  Result (*isend)(void* sender, void* address, size_t size, int tag,
                  void* region, void* profile, void** request);
  Result (*irecv)(void* receiver, int count, void** addresses, size_t* sizes,
                  int* tags, void** regions, void** profiles, void** request);
  decltype(PluginV8::iflush) iflush;
  decltype(PluginV8::test) test;
  Result (*close_send)(void* sender);
  Result (*close_recv)(void* receiver);
  Result (*close_listen)(void* listener);
  void* get_device_mr = nullptr;
  void* irecv_consumed = nullptr;
  void* make_virtual_device = nullptr;
  Result (*finalize)(void* context);
  void* set_net_attributes = nullptr;
};
using PluginV11 = ContextPlugin<PropertiesV11>;
using PluginV12 = ContextPlugin<PropertiesV12>;

static_assert(sizeof(PropertiesV8) == 64 && sizeof(PluginV8) == 152);
static_assert(sizeof(PropertiesV11) == 112 && sizeof(PluginV11) == 176);
static_assert(sizeof(PropertiesV12) == 128 && sizeof(PluginV12) == 176);
static_assert(offsetof(PropertiesV11, max_p2p_bytes) == 88 &&
              offsetof(PropertiesV12, max_p2p_bytes) == 104 &&
              offsetof(PropertiesV12, rail) == 124);

}  // namespace mrc::nccl

#endif  // MRC_NCCL_ABI_H_
