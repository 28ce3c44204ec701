// NCCL's entry points.

#include <algorithm>
#include <cstring>
#include <exception>
#include <type_traits>
#include <utility>

#include "nccl/abi.h"
#include "nccl/device_table.h"
#include "nccl/flag_protocols.h"
#include "nccl/log.h"
#include "nccl/rendezvous.h"

namespace mrc::nccl {
namespace {

constexpr char kName[] = "MRC";

Result ResultOf(const absl::Status& failure) {
  switch (ErrnoOf(failure)) {
    case EINVAL:
      return Result::kInvalidUsage;
    case EPROTO:
      return Result::kInternalError;
    case ECONNRESET:
      return Result::kRemoteError;
    default:
      return Result::kSystemError;
  }
}

// Runs `body`, which returns a status, and logs its failure.
template <typename Body>
Result Run(const Body& body, Connection* connection = nullptr) {
  try {
    const absl::Status status = body();
    if (status.ok()) return Result::kSuccess;
    if (connection == nullptr || connection->TakeFailureReport()) {
      Log(Level::kWarn, status.message());
    }
    return ResultOf(status);
  } catch (const std::exception& exception) {
    Log(Level::kWarn, exception.what());
    return Result::kSystemError;
  }
}

// Hands NCCL an object, as the type by which it will come back.
template <typename As, typename Object>
absl::Status Give(absl::StatusOr<std::unique_ptr<Object>> object, void** out) {
  *out = object.ok() ? static_cast<As*>(object->release()) : nullptr;
  return object.status();
}

absl::Status Give(const absl::StatusOr<Request*>& request, void** out) {
  *out = request.value_or(nullptr);
  return request.status();
}

Result InitV8(LogFunction log) {
  log_function = log;
  return Run([] { return HoldDevices(); });
}

// A context is only a traffic class, so the pointer holds it: plus one, to be
// other than null.
Result Init(void** context, uint64_t /*communicator*/,
            CommunicatorConfig* config, LogFunction log, void* /*profiler*/) {
  const int traffic_class =
      config != nullptr ? std::max(config->traffic_class, 0) : 0;
  if (traffic_class > UINT8_MAX) {
    log_function = log;
    Log(Level::kWarn, "the traffic class is ", traffic_class,
        "; it must be 0 to 255");
    return Result::kInvalidUsage;
  }
  *context = reinterpret_cast<void*>(uintptr_t{1} + traffic_class);
  return InitV8(log);
}

uint32_t TrafficClassOf(void* context) {
  return context == nullptr ? 0 : reinterpret_cast<uintptr_t>(context) - 1;
}

Result Finalize(void* /*context*/) {
  ReleaseDevices();
  return Result::kSuccess;
}

Result CountDevices(int* count) {
  *count = DeviceCount();
  return Result::kSuccess;
}

template <typename Properties>
Result GetProperties(int index, Properties* out) {
  return Run([&] {
    const absl::StatusOr<SharedDevice> found = DeviceAt(index);
    if (!found.ok()) return found.status();
    const Device& device = **found;
    *out = {};
    out->name = device.name.c_str();
    if (!device.pci_path.empty()) out->pci_path = device.pci_path.c_str();
    out->guid = device.guid;
    out->pointer_types =
        kHostPointer | (device.TakesCuda() ? kCudaPointer | kDmaBufPointer : 0);
    out->speed = device.megabits;
    out->port = 1;
    out->max_connections = 32768 / device.qps;
    out->max_group = kMaxGroup;
    if constexpr (requires { out->fused; }) {
      out->fused_count = 1;
      out->fused[0] = index;
      out->max_p2p_bytes = out->max_collective_bytes = kMaxTransfer;
      out->max_multi_request = 1;
      out->rail = out->plane = -1;
    }
    return absl::OkStatus();
  });
}

Result Listen(int index, void* handle, void** out) {
  return Run([&] {
    const absl::StatusOr<SharedDevice> device = DeviceAt(index);
    if (!device.ok()) return device.status();
    auto listener = Listener::Open(*device);
    std::memset(handle, 0, kHandleSize);
    if (listener.ok()) {
      std::memcpy(handle, &(*listener)->handle(), sizeof(Handle));
    }
    return Give<Listener>(std::move(listener), out);
  });
}

absl::Status Dial(int index, uint32_t traffic_class, Handle& handle,
                  void** out) {
  if (handle.protocol != kProtocol) {
    return Error(EINVAL,
                 "the peer has another plugin or version; install the same "
                 "libmrc on every host");
  }
  std::unique_ptr<Dialer> dialer(std::exchange(handle.dialer, nullptr));
  if (dialer == nullptr) {
    const absl::StatusOr<SharedDevice> device = DeviceAt(index);
    if (!device.ok()) return device.status();
    auto started = Dialer::Start(*device, handle, traffic_class);
    if (!started.ok()) return started.status();
    dialer = *std::move(started);
  }
  absl::Status status = Give<Connection>(dialer->Connect(), out);
  if (status.ok() && *out == nullptr) handle.dialer = dialer.release();
  return status;
}

Result Connect(void* context, int index, void* bytes, void** out,
               void** /*offload*/) {
  *out = nullptr;
  Handle handle;  // NCCL's buffer need not be aligned.
  std::memcpy(&handle, bytes, sizeof handle);
  const Result result =
      Run([&] { return Dial(index, TrafficClassOf(context), handle, out); });
  std::memcpy(bytes, &handle, sizeof handle);
  return result;
}

Result Accept(void* listener, void** out, void** /*offload*/) {
  return Run([&] {
    return Give<Connection>(static_cast<Listener*>(listener)->Accept(), out);
  });
}

absl::Status GiveRegion(absl::StatusOr<std::unique_ptr<Region>> region,
                        int type, void** out) {
  if (region.ok()) (*region)->on_gpu = type != kHostPointer;
  return Give<Region>(std::move(region), out);
}

Result Register(void* connection, void* address, size_t size, int type,
                void** out) {
  return Run([&] {
    const SharedDevice& device = static_cast<Connection*>(connection)->device();
    return GiveRegion(Region::Register(device, address, size), type, out);
  });
}

Result RegisterDmaBuf(void* connection, void* address, size_t size, int type,
                      uint64_t offset, int fd, void** out) {
  return Run([&] {
    const SharedDevice& device = static_cast<Connection*>(connection)->device();
    return GiveRegion(Region::RegisterDmaBuf(device, address, size, fd, offset),
                      type, out);
  });
}

Result Deregister(void* /*connection*/, void* region) {
  delete static_cast<Region*>(region);
  return Result::kSuccess;
}

template <typename Size>
Result Send(void* opaque, void* address, Size size, int tag, void* region,
            void** out) {
  auto* sender = static_cast<Sender*>(static_cast<Connection*>(opaque));
  return Run(
      [&] {
        return Give(
            sender->Send(address, size, tag, static_cast<Region*>(region)),
            out);
      },
      sender);
}

template <typename Size>
Result Receive(void* opaque, int count, void** addresses, Size* sizes,
               int* tags, void** regions, void** out) {
  // NCCL would take its own hint for a request. Version 8, whose sizes are
  // ints, has none.
  const bool polled = std::is_same_v<Size, size_t> &&
                      reinterpret_cast<uintptr_t>(*out) == kOptionalCompletion;
  *out = nullptr;
  auto* receiver = static_cast<Receiver*>(static_cast<Connection*>(opaque));
  return Run(
      [&] {
        if (count < 1 || count > kMaxGroup) {
          return Error(EPROTO, "a receive has ", count, " buffers, not 1 to ",
                       kMaxGroup);
        }
        std::array<Receiver::Buffer, kMaxGroup> buffers;
        for (int i = 0; i < count; ++i) {
          buffers[i] = {addresses[i], static_cast<size_t>(sizes[i]), tags[i],
                        static_cast<Region*>(regions[i])};
          if (polled && buffers[i].region != nullptr &&
              buffers[i].region->on_gpu)
            return RefuseFlagsOnGpu();
        }
        return Give(receiver->Receive(std::span(buffers).first(count)), out);
      },
      receiver);
}

// A completion already means that the GPU can see the data.
Result Flush(void* /*receiver*/, int /*count*/, void** /*addresses*/,
             int* /*sizes*/, void** /*regions*/, void** out) {
  *out = nullptr;
  return Result::kSuccess;
}

Result Test(void* opaque, int* done, int* sizes) {
  Request& request = *static_cast<Request*>(opaque);
  return Run(
      [&] {
        const auto finished = request.connection->Test(request, sizes);
        *done = finished.value_or(false) ? 1 : 0;
        return finished.status();
      },
      request.connection);
}

Result Close(void* opaque) {
  const std::unique_ptr<Connection> connection(
      static_cast<Connection*>(opaque));
  return Run([&] {
    if (connection != nullptr) connection->Close();
    return absl::OkStatus();
  });
}

Result CloseListener(void* listener) {
  delete static_cast<Listener*>(listener);
  return Result::kSuccess;
}

template <typename Properties>
constexpr ContextPlugin<Properties> kContextPlugin = {
    .name = kName,
    .init = Init,
    .devices = CountDevices,
    .get_properties = GetProperties,
    .listen = [](void* /*context*/, int index, void* handle,
                 void** out) { return Listen(index, handle, out); },
    .connect = Connect,
    .accept = Accept,
    .reg_mr = Register,
    .reg_mr_dma_buf = RegisterDmaBuf,
    .dereg_mr = Deregister,
    .isend =
        [](void* sender, void* address, size_t size, int tag, void* region,
           void* /*profile*/, void** out) {
          return Send(sender, address, size, tag, region, out);
        },
    .irecv =
        [](void* receiver, int count, void** addresses, size_t* sizes,
           int* tags, void** regions, void** /*profiles*/, void** out) {
          return Receive(receiver, count, addresses, sizes, tags, regions, out);
        },
    .iflush = Flush,
    .test = Test,
    .close_send = Close,
    .close_recv = Close,
    .close_listen = CloseListener,
    .finalize = Finalize,
};

}  // namespace

extern "C" {

constinit PluginV8 ncclNetPlugin_v8 = {
    .name = kName,
    .init = InitV8,
    .devices = CountDevices,
    .get_properties = GetProperties,
    .listen = Listen,
    .connect =
        [](int index, void* handle, void** out, void** offload) {
          return Connect(nullptr, index, handle, out, offload);
        },
    .accept = Accept,
    .reg_mr = Register,
    .reg_mr_dma_buf = RegisterDmaBuf,
    .dereg_mr = Deregister,
    .isend = Send,
    .irecv = Receive,
    .iflush = Flush,
    .test = Test,
    .close_send = Close,
    .close_recv = Close,
    .close_listen = CloseListener,
};
constinit PluginV11 ncclNetPlugin_v11 = kContextPlugin<PropertiesV11>;
constinit PluginV12 ncclNetPlugin_v12 = kContextPlugin<PropertiesV12>;

}  // extern "C"
}  // namespace mrc::nccl
