#include "gpu/engine_fixture.h"

#include <array>
#include <cstring>
#include <thread>

namespace mrc::test {

const LinkState& GpuNic::Poll(Instant now) {
  state_ = inner().Poll(now);
  state_.externals_released = direct_frames_;
  return state_;
}

void GpuNic::Send(std::span<wire::TxFrame> frames, Instant now) {
  std::vector<Bytes> buffers;
  buffers.reserve(frames.size());
  for (wire::TxFrame& frame : frames) {
    if (frame.kind != wire::PayloadKind::kDevice) continue;
    ++direct_frames_;
    Bytes& bytes = buffers.emplace_back(frame.size() - frame.header_size);
    const cuda::Scope scope = OnGpu();
    Must(Cuda().cuMemcpy(cuda::AddressOf(bytes.data()),
                         cuda::AddressOf(frame.payload), frame.payload_size));
    wire::SerializeTrailer(frame, frame.payload_crc,
                           &bytes[frame.payload_size]);
    frame.kind = wire::PayloadKind::kSealed;
    frame.payload = bytes.data();
    frame.payload_size = static_cast<uint32_t>(bytes.size());
  }
  inner().Send(frames, now);
}

GpuEngines::End::End(Host joined, const Clock& clock)
    : host(std::move(joined)), nic(host->link(0)) {
  for (int gpu = 0; gpu < std::min(GpuCount(), 2); ++gpu) {
    contexts.push_back(
        cuda::Context::Open(Cuda(), gpu, cuda::Context::Kind::kOwn, gpu)
            .value());
  }
  const auto pin = [&](size_t size) {
    return cuda::AllocatePinned(*contexts[0], size).value();
  };
  placer.emplace(pin(cuda::Placer::kPinnedBytes), Logger());
  reader.emplace(pin(cuda::Reader::kPinnedBytes), Logger());
  for (const auto& context : contexts) {
    for (cuda::Pipeline* pipeline :
         {&placer->pipeline(), &reader->pipeline()}) {
      pipeline->AddStream(
          cuda::Stream::Create(*context, cuda::Pipeline::kDepth).value());
    }
  }
  engine.emplace(EngineOptions{.info = host->info(),
                               .link = &nic,
                               .clock = &clock,
                               .peer_ports = &board});
  engine->UseGpus(*placer, *reader);
  engine->Turn();
}

Sge GpuEngines::End::Register(const GpuBuffer& buffer, int ordinal,
                              Region region) {
  if (region.zero_copy) {
    EXPECT_EQ(contexts[ordinal]->LoadCrcKernel(), absl::OkStatus());
    EXPECT_EQ(contexts[ordinal]->CheckKernelsReach(buffer.address()),
              absl::OkStatus());
  }
  memories.push_back({contexts[ordinal].get(), buffer.address()});
  region.base = buffer.data();
  region.iova = buffer.address();
  region.length = buffer.size();
  region.remote_write = region.late = true;
  region.gpu = &memories.back();
  const auto key = static_cast<uint32_t>(memories.size());
  engine->AddRegion(key, region);
  return {buffer.address(), static_cast<uint32_t>(buffer.size()), key};
}

uint64_t GpuEngines::End::CopyCalls() const {
  uint64_t calls = 0;
  for (const auto& context : contexts) calls += context->copy_calls;
  return calls;
}

void GpuEngines::Open(const char* faults) {
  sender_.emplace(Join(faults), *this);
  receiver_.emplace(Join(), *this);
}

Qp& GpuEngines::Connect(bool ordered, uint32_t mtu) {
  const std::array ends = {&*sender_, &*receiver_};
  std::array<Qp*, 2> qps{};
  for (int i = 0; i < 2; ++i) {
    qps[i] = ends[i]
                 ->engine->qps()
                 .Create({.send_depth = 1024, .ordered_placement = ordered},
                         {&ends[i]->cq, &ends[i]->cq})
                 .value();
  }
  for (int i = 0; i < 2; ++i) {
    Engine& engine = *ends[i]->engine;
    absl::Status status = engine.qps().Init(*qps[i]);
    status.Update(engine.qps().Connect(
        *qps[i], {.peer = ends[1 - i]->host->info().address,
                  .peer_qpn = qps[1 - i]->qpn(),
                  .mtu = mtu}));
    status.Update(engine.qps().StartSending(*qps[i], {}));
    EXPECT_EQ(status, absl::OkStatus());
  }
  return *qps[0];
}

void GpuEngines::Post(Qp& qp, const Sge& source, const Sge& target) {
  ASSERT_EQ(
      sender_->engine->qps().PostSend(qp, {.source = {&source, 1},
                                           .remote_address = target.address,
                                           .rkey = target.key,
                                           .signaled = true}),
      PostResult::kOk);
  ++open_requests_;
}

void GpuEngines::Finish() {
  constexpr Duration kTurn = 10us;
  const Instant deadline = now_ + 5s;
  for (; open_requests_ != 0; now_ += kTurn) {
    ASSERT_LT(now_, deadline);
    // A real GPU does not keep virtual time.
    if (Double() == nullptr) std::this_thread::sleep_for(kTurn);
    sender_->engine->Turn();
    receiver_->engine->Turn();
    for (Completion done; sender_->cq.Pop({&done, 1}) != 0; --open_requests_) {
      ASSERT_EQ(done.status, WorkStatus::kSuccess);
    }
  }
}

}  // namespace mrc::test
