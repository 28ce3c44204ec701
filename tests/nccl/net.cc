#include "nccl/net.h"

#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace mrc::test {
namespace {

std::mutex log_mutex;
std::string log_text;

void Record(int level, uint64_t /*subsystems*/, const char* /*file*/,
            int /*line*/, const char* format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  const std::string line =
      std::string(level == 2 ? "WARN " : "INFO ") + text + "\n";
  const std::lock_guard lock(log_mutex);
  log_text += line;
  std::fputs(line.c_str(), stderr);
}

struct Field {
  const char* name;
  size_t size;
  std::array<int, 3> offsets;  // In versions 8, 11 and 12; -1 if absent.
};

constexpr Field kFields[] = {
    {"pciPath", 8, {8, 8, 8}},
    {"guid", 8, {16, 16, 16}},
    {"ptrSupport", 4, {24, 24, 24}},
    {"regIsGlobal", 4, {28, 28, 28}},
    {"forceFlush", 4, {-1, 32, 32}},
    {"speed", 4, {32, 36, 36}},
    {"port", 4, {36, 40, 40}},
    {"latency", 4, {40, 44, 44}},
    {"maxComms", 4, {44, 48, 48}},
    {"maxRecvs", 4, {48, 52, 52}},
    {"netDeviceType", 4, {52, 56, 56}},
    {"netDeviceVersion", 4, {56, 60, 60}},
    {"ndevs", 4, {-1, 64, 64}},
    {"devs0", 4, {-1, 68, 68}},
    {"maxP2pBytes", 8, {-1, 88, 104}},
    {"maxCollBytes", 8, {-1, 96, 112}},
    {"maxMultiRequestSize", 4, {-1, 104, 120}},
    {"railId", 2, {-1, -1, 124}},
    {"planeId", 2, {-1, -1, 126}},
};

}  // namespace

Net::Net(int version)
    : version_(version), library_(dlopen(MRC_PLUGIN, RTLD_NOW | RTLD_LOCAL)) {
  const std::string symbol = "ncclNetPlugin_v" + std::to_string(version);
  table_ =
      static_cast<void**>(library_ ? dlsym(library_, symbol.c_str()) : nullptr);
  if (table_ == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    std::exit(1);
  }
  const std::lock_guard lock(log_mutex);
  log_text.clear();
}

Net::~Net() {
  if (context_ != nullptr) Call(20, context_);
  dlclose(library_);
}

std::string Net::Log() {
  const std::lock_guard lock(log_mutex);
  return log_text;
}

int Net::Init(int traffic_class) {
  if (version_ == 8) return Call(1, &Record);
  const int result =
      Call(1, &context_, uint64_t{7}, &traffic_class, &Record, nullptr);
  if (result != kNcclSuccess) context_ = nullptr;
  return result;
}

int Net::CountDevices() {
  int count = -1;
  Call(2, &count);
  return count;
}

std::map<std::string, int64_t> Net::Properties(int device) {
  const int column = version_ == 8 ? 0 : version_ - 10;
  // Of the exact size, for the sanitizer, and dirty, as NCCL passes it.
  std::vector<char> bytes(std::array{64, 112, 128}[column], 0x55);
  if (Call(3, device, bytes.data()) != kNcclSuccess) return {};

  const char* name = nullptr;
  std::memcpy(&name, bytes.data(), sizeof name);
  std::map<std::string, int64_t> values = {
      {std::string("name=") + static_cast<char*>(table_[0]) + "/" + name, 1}};
  for (const Field& field : kFields) {
    if (field.offsets[column] < 0) continue;
    std::memcpy(&(values[field.name] = 0), &bytes[field.offsets[column]],
                field.size);
  }
  return values;
}

int Net::Listen(NcclHandle& handle, void** listener, int device) {
  handle.fill(0x55);
  return version_ == 8 ? Call(4, device, &handle, listener)
                       : Call(4, context_, device, &handle, listener);
}

int Net::Connect(NcclHandle& handle, void** sender) {
  return version_ == 8 ? Call(5, 0, &handle, sender, nullptr)
                       : Call(5, context_, 0, &handle, sender, nullptr);
}

int Net::Accept(void* listener, void** receiver) {
  return Call(6, listener, receiver, nullptr);
}

int Net::Register(void* connection, void* address, size_t size, void** region) {
  return Call(7, connection, address, size, 1, region);
}

int Net::RegisterCuda(void* connection, void* address, size_t size, int fd,
                      void** region) {
  return fd < 0
             ? Call(7, connection, address, size, 2, region)
             : Call(8, connection, address, size, 2, uint64_t{0}, fd, region);
}

int Net::Deregister(void* connection, void* region) {
  return Call(9, connection, region);
}

int Net::Send(void* sender, const NcclBuffer& buffer, void** request) {
  const auto [address, size, tag, region] = buffer;
  return version_ == 8
             ? Call(10, sender, address, static_cast<int>(size), tag, region,
                    request)
             : Call(10, sender, address, size, tag, region, nullptr, request);
}

int Net::Receive(void* receiver, std::span<const NcclBuffer> buffers,
                 void** request, bool polled) {
  constexpr size_t kMost = 16;
  std::array<void*, kMost> addresses{}, regions{}, profiles{};
  std::array<int, kMost> small_sizes{}, tags{};
  std::array<size_t, kMost> sizes{};
  int count = 0;
  for (const NcclBuffer& buffer : buffers) {
    addresses[count] = buffer.address;
    sizes[count] = buffer.size;
    small_sizes[count] = static_cast<int>(buffer.size);
    tags[count] = buffer.tag;
    regions[count++] = buffer.region;
  }
  if (version_ == 8) {
    return Call(11, receiver, count, &addresses, &small_sizes, &tags, &regions,
                request);
  }
  *request = reinterpret_cast<void*>(uintptr_t{polled});
  return Call(11, receiver, count, &addresses, &sizes, &tags, &regions,
              &profiles, request);
}

int Net::Flush(void* receiver, NcclBuffer buffer, void** request) {
  int size = static_cast<int>(buffer.size);
  return Call(12, receiver, 1, &buffer.address, &size, &buffer.region, request);
}

int Net::Test(void* request, int* done, int* sizes) {
  return Call(13, request, done, sizes);
}

}  // namespace mrc::test
