#include "device/gpu_access.h"

#include <algorithm>
#include <cerrno>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "device/worker.h"
#include "wire/crc32.h"

namespace mrc {
namespace {

using Kind = cuda::Context::Kind;

constexpr uint32_t kScratchBytes = 4096;

static_assert(cuda::kCrcThreads * cuda::kCrcSlice >= wire::kMaxMtu);

}  // namespace

GpuAccess::GpuAccess(std::span<const std::unique_ptr<Worker>> workers,
                     bool primary_context, Logger logger)
    : workers_(workers),
      primary_context_(primary_context),
      logger_(std::move(logger)) {}

GpuAccess::~GpuAccess() = default;

absl::StatusOr<const cuda::Context*> GpuAccess::Reach(
    const cuda::Pointer& pointer) {
  MakeCopiesSynchronous(pointer);
  const std::lock_guard lock(mutex_);
  if (primary_context_) return Try(pointer, Kind::kPrimary);
  const absl::StatusOr<const cuda::Context*> own = Try(pointer, Kind::kOwn);
  if (own.ok()) return own;
  absl::StatusOr<const cuda::Context*> primary = Try(pointer, Kind::kPrimary);
  if (primary.ok()) {
    logger_.Log(LogLevel::kWarn, own.status().message(),
                "; using the program's context, in which a kernel that waits "
                "for our data can deadlock with the program's other calls");
  }
  return primary;
}

absl::StatusOr<const cuda::Context*> GpuAccess::Try(
    const cuda::Pointer& pointer, Kind kind) {
  auto found = std::ranges::find_if(gpus_, [&](const auto& gpu) {
    return gpu->context->ordinal() == pointer.ordinal &&
           gpu->context->kind() == kind;
  });
  if (found == gpus_.end()) {
    if (absl::Status status = Open(pointer, kind); !status.ok()) return status;
    found = gpus_.end() - 1;
  }
  const Gpu& gpu = **found;
  const cuda::Copy byte{cuda::AddressOf(gpu.scratch.get()), pointer.address, 1};
  cuda::Result result = gpu.stream->Queue({&byte, 1});
  if (result == cuda::kSuccess) result = gpu.stream->Synchronize();
  if (result == cuda::kSuccess) return gpu.context.get();
  return pointer.driver.Check(
      result, absl::StrCat("the memory at 0x", absl::Hex(pointer.address),
                           " cannot be copied from GPU ", pointer.ordinal));
}

absl::Status GpuAccess::Open(const cuda::Pointer& pointer, Kind kind) {
  const auto index = static_cast<int>(gpus_.size());
  if (index == cuda::Context::kMaxIndex) {
    return Error(ENOMEM, "a device can use at most ", index, " GPUs");
  }
  auto gpu = std::make_unique<Gpu>();
  auto context =
      cuda::Context::Open(pointer.driver, pointer.ordinal, kind, index);
  if (!context.ok()) return context.status();
  gpu->context = *std::move(context);
  auto scratch = cuda::AllocatePinned(*gpu->context, kScratchBytes);
  if (!scratch.ok()) return scratch.status();
  gpu->scratch = *std::move(scratch);
  auto stream = cuda::Stream::Create(*gpu->context);
  if (!stream.ok()) return stream.status();
  gpu->stream = *std::move(stream);
  if (absl::Status status = Equip(*gpu->context); !status.ok()) return status;

  logger_.Log(
      LogLevel::kInfo, "GPU ", pointer.ordinal, " is reached through ",
      kind == Kind::kOwn ? "a context of our own" : "its primary context");
  const std::lock_guard lock(counters_mutex_);
  gpus_.push_back(std::move(gpu));
  return absl::OkStatus();
}

// Changes nothing if it fails.
absl::Status GpuAccess::Equip(const cuda::Context& context) {
  const bool first = stages_.empty();
  std::vector<Stages> stages;
  while (first && stages.size() < workers_.size()) {
    auto in = cuda::AllocatePinned(context, cuda::Placer::kPinnedBytes);
    if (!in.ok()) return in.status();
    auto out = cuda::AllocatePinned(context, cuda::Reader::kPinnedBytes);
    if (!out.ok()) return out.status();
    stages.push_back(
        {std::make_unique<cuda::Placer>(*std::move(in), logger_),
         std::make_unique<cuda::Reader>(*std::move(out), logger_)});
  }
  std::vector<std::unique_ptr<cuda::Stream>> streams;
  while (streams.size() < 2 * workers_.size()) {
    auto stream = cuda::Stream::Create(context, cuda::Pipeline::kDepth);
    if (!stream.ok()) return stream.status();
    streams.push_back(*std::move(stream));
  }

  if (first) stages_ = std::move(stages);
  for (size_t i = 0; i < workers_.size(); ++i) {
    const auto& [placer, reader] = stages_[i];
    const Worker::Access engine(*workers_[i]);
    placer->pipeline().AddStream(std::move(streams[2 * i]));
    reader->pipeline().AddStream(std::move(streams[2 * i + 1]));
    if (first) engine->UseGpus(*placer, *reader);
  }
  return absl::OkStatus();
}

// The trial also makes the driver do whatever it leaves to a first launch.
absl::Status GpuAccess::PrepareCrcs(const cuda::Memory& memory) {
  const cuda::Context& context = *memory.context;
  absl::Status status = context.CheckKernelsReach(memory.address);
  if (!status.ok()) return status;
  const std::lock_guard lock(mutex_);
  Gpu& gpu = *gpus_[context.index()];
  if (gpu.has_kernel) return absl::OkStatus();
  status = gpu.context->LoadCrcKernel();
  if (!status.ok()) return status;

  constexpr uint32_t kSize = kScratchBytes - sizeof(cuda::CrcJob);
  uint8_t* const bytes = gpu.scratch.get();
  std::iota(bytes, bytes + kSize, uint8_t{1});
  auto* job =
      new (bytes + kSize) cuda::CrcJob{cuda::AddressOf(bytes), kSize, 0};
  cuda::Result result = gpu.stream->Queue(std::span(job, 1));
  if (result == cuda::kSuccess) result = gpu.stream->Synchronize();
  status = context.driver().Check(result, "the CRC kernel does not run");
  if (status.ok() && job->crc != wire::Crc32(0, bytes, kSize)) {
    status = Error(EIO, "the CRC kernel gave a wrong result");
  }
  gpu.has_kernel = status.ok();
  return status;
}

void GpuAccess::AppendCounters(std::vector<NamedCounter>& out) const {
  const std::lock_guard lock(counters_mutex_);
  if (gpus_.empty()) return;
  NamedCounter copies{"gpu_copy_calls", 0};
  NamedCounter launches{"gpu_kernel_launches", 0};
  for (const std::unique_ptr<Gpu>& gpu : gpus_) {
    copies.value += gpu->context->copy_calls;
    launches.value += gpu->context->launches;
  }
  out.insert(out.end(), {copies, launches});
}

}  // namespace mrc
