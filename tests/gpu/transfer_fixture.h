// Two hosts with a QP each, and GPU memory registered through the public API.

#ifndef MRC_TESTS_GPU_TRANSFER_FIXTURE_H_
#define MRC_TESTS_GPU_TRANSFER_FIXTURE_H_

#include <arpa/inet.h>

#include <optional>
#include <span>
#include <vector>

#include "api/rig.h"
#include "gpu/gpu.h"

namespace mrc::test {

struct GpuRegion : GpuBuffer {
  GpuRegion(const Host& host, size_t size, int ordinal = 0,
            Kind kind = Kind::kDevice)
      : GpuBuffer(size, ordinal, kind),
        mr(Own(ibv_reg_mr(host.pd.get(), data(), size, kWritable))) {}

  ibv_sge Slice(size_t offset, size_t length) const {
    return {address() + offset, static_cast<uint32_t>(length), mr->lkey};
  }
  Address At(size_t offset) const {
    return {{}, 0, mr->rkey, address() + offset};
  }

  Owned<ibv_mr> mr;
};

class GpuTransfer : public ApiTest {
 protected:
  static constexpr size_t kMiB = 1 << 20;

  // Connects `a_` to `b_`, under the variables as they are now.
  void Open() {
    a_.emplace(host_a_.emplace("mrc0"));
    b_.emplace(host_b_.emplace("mrc1"));
    Connect(*a_, *b_);
  }

  // With an immediate, if there is a `receiver`.
  static void Post(const Endpoint& from, std::vector<ibv_sge> source,
                   const Address& target, const Endpoint* receiver = nullptr) {
    Write write({}, target, 0);
    write.sg_list = source.data();
    write.num_sge = static_cast<int>(source.size());
    if (receiver != nullptr) {
      receiver->PostReceive();
      write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    }
    Require(from.Post(write) == 0);
  }
  static void AwaitSuccess(const Endpoint& at, size_t count = 1) {
    for (const ibv_wc& completion : AwaitCompletions(at.cq, count)) {
      EXPECT_EQ(completion.status, IBV_WC_SUCCESS) << at.error();
    }
  }
  void Transfer(std::vector<ibv_sge> source, const Address& target) const {
    Post(*a_, std::move(source), target);
    AwaitSuccess(*a_);
  }

  std::optional<Host> host_a_;
  std::optional<Host> host_b_;
  std::optional<Endpoint> a_;
  std::optional<Endpoint> b_;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_TRANSFER_FIXTURE_H_
