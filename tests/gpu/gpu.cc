#include "gpu/gpu.h"

#include <dlfcn.h>

#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>

#include "base/random.h"

namespace mrc::test {
namespace {

void ThrowUnlessOk(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

// So that a test that fails leaves no switch thrown for the next.
class DoubleResetter : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    DoubleControls& controls = *Double();
    controls.paused = controls.faulty = controls.one_context_only = false;
    controls.refuses_batches = controls.maps_dmabufs = false;
    controls.isolates_contexts = false;
    controls.shares_managed_memory = true;
  }
};

}  // namespace

const cuda::Driver& Cuda() {
  static const cuda::Driver driver = [] {
    const absl::StatusOr<cuda::Driver> started = cuda::Driver::Start();
    ThrowUnlessOk(started.status());
    return *started;
  }();
  return driver;
}

void Must(cuda::Result result) { ThrowUnlessOk(Cuda().Check(result, "CUDA")); }

int GpuCount() {
  int count = 0;
  Must(Cuda().cuDeviceGetCount(&count));
  return count;
}

DoubleControls* Double() {
  static DoubleControls* const controls = []() -> DoubleControls* {
    Cuda();
    void* get = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), kDoubleControls);
    if (get == nullptr) return nullptr;
    testing::UnitTest::GetInstance()->listeners().Append(new DoubleResetter);
    return reinterpret_cast<DoubleControls* (*)()>(get)();
  }();
  return controls;
}

cuda::Scope OnGpu(int ordinal) {
  static std::mutex mutex;
  static std::map<int, cuda::ContextHandle> contexts;
  const std::lock_guard lock(mutex);
  cuda::ContextHandle& context = contexts[ordinal];
  if (context == nullptr) {
    int device = 0;
    Must(Cuda().cuDeviceGet(&device, ordinal));
    Must(Cuda().cuDevicePrimaryCtxRetain(&context, device));
  }
  return {Cuda(), context};
}

std::vector<uint8_t> Noise(size_t size, uint64_t seed) {
  std::vector<uint8_t> bytes(size + 8);
  Random random(seed);
  for (size_t at = 0; at < size; at += 8) {
    const uint64_t word = random.Next();
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

GpuBuffer::GpuBuffer(size_t size, int ordinal, Kind kind)
    : size_(size), ordinal_(ordinal), kind_(kind) {
  const cuda::Scope scope = OnGpu(ordinal);
  if (kind == Kind::kPinned) {
    void* memory = nullptr;
    Must(Cuda().cuMemHostAlloc(&memory, size,
                               cuda::kHostPortable | cuda::kHostDeviceMap));
    address_ = cuda::AddressOf(memory);
  } else if (kind == Kind::kManaged) {
    Must(Cuda().cuMemAllocManaged(&address_, size, cuda::kAttachGlobal));
  } else if (kind == Kind::kPool) {
    Must(Cuda().cuMemAllocAsync(&address_, size, nullptr));
  } else if (kind == Kind::kMapped) {
    Must(Cuda().cuMemAddressReserve(&address_, size + kGranule, 0, 0, 0));
    const cuda::PhysicalProperties properties{
        .type = cuda::kPhysicalPinned,
        .location = {cuda::kLocationDevice, ordinal}};
    for (size_t at = 0; at < size; at += kGranule) {
      uint64_t physical = 0;
      Must(Cuda().cuMemCreate(&physical, kGranule, &properties, 0));
      Must(Cuda().cuMemMap(address_ + at, kGranule, 0, physical, 0));
      Must(Cuda().cuMemRelease(physical));
      SetAccess(at, cuda::kAccessReadWrite);
    }
  } else {
    Must(Cuda().cuMemAlloc(&address_, size));
  }
  Write(0, std::vector<uint8_t>(size));
}

GpuBuffer::~GpuBuffer() {
  const cuda::Scope scope = OnGpu(ordinal_);
  if (kind_ == Kind::kMapped) {
    EXPECT_EQ(Cuda().cuMemUnmap(address_, size_), cuda::kSuccess);
    EXPECT_EQ(Cuda().cuMemAddressFree(address_, size_ + kGranule),
              cuda::kSuccess);
    return;
  }
  EXPECT_EQ(kind_ == Kind::kPinned ? Cuda().cuMemFreeHost(data())
                                   : Cuda().cuMemFree(address_),
            cuda::kSuccess);
}

void GpuBuffer::SetAccess(size_t offset, int access) const {
  const cuda::Scope scope = OnGpu(ordinal_);
  const cuda::AccessGrant grant{{cuda::kLocationDevice, ordinal_}, access};
  Must(Cuda().cuMemSetAccess(address_ + offset, kGranule, &grant, 1));
}

void GpuBuffer::Write(size_t offset, std::span<const uint8_t> bytes) const {
  const cuda::Scope scope = OnGpu(ordinal_);
  Must(Cuda().cuMemcpy(address_ + offset, cuda::AddressOf(bytes.data()),
                       bytes.size()));
  Must(Cuda().cuStreamSynchronize(nullptr));
}

std::vector<uint8_t> GpuBuffer::Read(size_t offset, size_t size) const {
  const cuda::Scope scope = OnGpu(ordinal_);
  std::vector<uint8_t> bytes(size);
  if (size == 0) return bytes;
  Must(Cuda().cuMemcpy(cuda::AddressOf(bytes.data()), address_ + offset, size));
  return bytes;
}

Spinner::Spinner(const Spin& spin, int ordinal)
    : ordinal_(ordinal),
      pinned_(sizeof(Spin), ordinal, GpuBuffer::Kind::kPinned) {
  const cuda::Scope scope = OnGpu(ordinal);
  Spin* shared = new (pinned_.data()) Spin(spin);
  cuda::KernelHandle kernel = nullptr;
  Must(Cuda().cuModuleLoadData(&module_, kSpinKernel));
  Must(Cuda().cuModuleGetFunction(&kernel, module_, kSpinKernelName));
  void* arguments[] = {&shared};
  Must(Cuda().cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments,
                             nullptr));
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (std::atomic_ref(shared->state).load() == Spin::kQueued) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("the spinning kernel did not start");
    }
    std::this_thread::yield();
  }
}

Spinner::~Spinner() {
  const cuda::Scope scope = OnGpu(ordinal_);
  Cuda().cuStreamSynchronize(nullptr);
  Cuda().cuModuleUnload(module_);
}

const Spin& Spinner::Result() const {
  const cuda::Scope scope = OnGpu(ordinal_);
  Must(Cuda().cuStreamSynchronize(nullptr));
  return *reinterpret_cast<const Spin*>(pinned_.data());
}

uint64_t SumOfWords(std::span<const uint8_t> bytes) {
  uint64_t sum = 0;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], 8);
    sum += word;
  }
  return sum;
}

}  // namespace mrc::test
