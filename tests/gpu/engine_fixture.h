// Two engines that reach GPUs, on the local link and under virtual time.

#ifndef MRC_TESTS_GPU_ENGINE_FIXTURE_H_
#define MRC_TESTS_GPU_ENGINE_FIXTURE_H_

#include <deque>
#include <optional>

#include "engine/engine.h"
#include "gpu/gpu.h"
#include "gpu/placer.h"
#include "gpu/reader.h"
#include "link/link_decorator.h"
#include "link/link_fixture.h"

namespace mrc::test {

// Stands in for a NIC that reads GPU memory, and adds only the ICRC that it is
// given.
class GpuNic final : public LinkDecorator {
 public:
  using LinkDecorator::LinkDecorator;

  const LinkState& Poll(Instant now) override;
  void Send(std::span<wire::TxFrame> frames, Instant now) override;

  uint64_t direct_frames() const { return direct_frames_; }

 private:
  LinkState state_;
  uint64_t direct_frames_ = 0;
};

class GpuEngines : public LinkFixture {
 protected:
  struct End {
    End(Host host, const Clock& clock);

    // Takes the flags from `region`. The buffer is named by its own address.
    Sge Register(const GpuBuffer& buffer, int ordinal = 0, Region region = {});
    uint64_t CopyCalls() const;

    Host host;
    GpuNic nic;
    std::vector<std::unique_ptr<cuda::Context>> contexts;
    std::optional<cuda::Placer> placer;
    std::optional<cuda::Reader> reader;
    std::deque<cuda::Memory> memories;
    PeerPorts board;
    CompletionQueue cq{8192};
    std::optional<Engine> engine;
  };

  // The faults are the sender's.
  void Open(const char* faults = "");
  // Returns the sender's.
  Qp& Connect(bool ordered = false, uint32_t mtu = 4096);
  void Post(Qp& qp, const Sge& source, const Sge& target);
  // Runs until all that was posted has succeeded.
  void Finish();

  static Sge Part(const Sge& whole, size_t offset, size_t size) {
    return {whole.address + offset, static_cast<uint32_t>(size), whole.key};
  }

  std::optional<End> sender_;
  std::optional<End> receiver_;
  size_t open_requests_ = 0;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_ENGINE_FIXTURE_H_
