// The backend "mrc". backend.cc makes and ends its group, and collectives.cc
// has its calls.

#ifndef MRC_TORCH_C10D_BACKEND_H_
#define MRC_TORCH_C10D_BACKEND_H_

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "torch/algorithms.h"
#include "torch/c10d/work.h"

namespace mrc::pytorch {

class Backend final : public c10d::Backend {
 public:
  using Handle = c10::intrusive_ptr<c10d::Work>;
  using Tensors = std::vector<at::Tensor>;
  using TensorLists = std::vector<Tensors>;
  using StorePointer = c10::intrusive_ptr<c10d::Store>;

  static constexpr char kName[] = "mrc";

  // Unless it `joins`, it has no ranks until it is reconfigured.
  Backend(StorePointer store, int rank, int size,
          c10::intrusive_ptr<Options> options, bool joins = true);
  ~Backend() override { shutdown(); }

  const std::string getBackendName() const override { return kName; }
  c10::intrusive_ptr<Options> getBackendOptions() override { return options_; }
  void setTimeout(std::chrono::milliseconds timeout) override {
    options_->timeout = timeout;
  }
  void setSequenceNumberForGroup() override {}  // All ranks count from 0.
  uint64_t getSequenceNumberForGroup() override { return collectives_; }
  void shutdown() override;
  void abort() override;

#ifdef C10D_BACKEND_HAS_RECONFIGURE
  bool supportsReconfigure() const override { return true; }
  c10d::ReconfigureHandle get_reconfigure_handle() const override {
    return handle_;
  }
  Handle reconfigure(const c10d::ReconfigureOptions& options) override;
#endif

  bool supportsSplitting() const override { return true; }
  c10::intrusive_ptr<c10d::Backend> split(
      const StorePointer& store, const std::vector<int>& ranks,
      const c10::intrusive_ptr<Options>& options) override;
  c10::intrusive_ptr<c10d::Backend> merge(
      const StorePointer& store, const c10::intrusive_ptr<Options>& options,
      const int& rank, const int& size) override;

  Handle barrier(const c10d::BarrierOptions& options) override;
  void monitoredBarrier(const c10d::BarrierOptions& options,
                        bool wait_all_ranks) override;
  Handle broadcast(Tensors& tensors,
                   const c10d::BroadcastOptions& options) override;
  Handle reduce(Tensors& tensors, const c10d::ReduceOptions& options) override;
  Handle allreduce(Tensors& tensors,
                   const c10d::AllreduceOptions& options) override;
  Handle allreduce_sparse(Tensors& tensors,
                          const c10d::AllreduceOptions& options) override;
  Handle allreduce_coalesced(
      Tensors& tensors,
      const c10d::AllreduceCoalescedOptions& options) override;
  Handle allgather(TensorLists& outputs, Tensors& inputs,
                   const c10d::AllgatherOptions& options) override;
  Handle _allgather_base(at::Tensor& output, at::Tensor& input,
                         const c10d::AllgatherOptions& options) override;
  Handle allgather_coalesced(TensorLists& outputs, Tensors& inputs,
                             const c10d::AllgatherOptions& options) override;
  Handle allgather_into_tensor_coalesced(
      Tensors& outputs, Tensors& inputs,
      const c10d::AllgatherOptions& options) override;
  Handle gather(TensorLists& outputs, Tensors& inputs,
                const c10d::GatherOptions& options) override;
  Handle scatter(Tensors& outputs, TensorLists& inputs,
                 const c10d::ScatterOptions& options) override;
  Handle reduce_scatter(Tensors& outputs, TensorLists& inputs,
                        const c10d::ReduceScatterOptions& options) override;
  Handle _reduce_scatter_base(
      at::Tensor& output, at::Tensor& input,
      const c10d::ReduceScatterOptions& options) override;
  Handle reduce_scatter_tensor_coalesced(
      Tensors& outputs, Tensors& inputs,
      const c10d::ReduceScatterOptions& options) override;
  Handle alltoall_base(at::Tensor& output, at::Tensor& input,
                       std::vector<int64_t>& output_splits,
                       std::vector<int64_t>& input_splits,
                       const c10d::AllToAllOptions& options) override;
  Handle alltoall(Tensors& outputs, Tensors& inputs,
                  const c10d::AllToAllOptions& options) override;
  Handle send(Tensors& tensors, int to, int tag) override;
  Handle recv(Tensors& tensors, int from, int tag) override;
  Handle recvAnysource(Tensors& tensors, int tag) override;

 private:
  using Draft = c10::intrusive_ptr<Work>;

  Draft Prepare(Call call, const Tensors& inputs, const Tensors& results,
                std::chrono::milliseconds timeout);
  Planner PlannerOf(const Draft& work) const {
    return {rank_, size_, work->operation().plan};
  }
  void SetRoot(const Draft& work, int64_t root) const;
  void SetReduction(const Draft& work, const c10d::ReduceOp& reduction,
                    bool gets_result) const;
  Handle Launch(Draft work, bool is_async);

  Draft PrepareAllGather(const Tensors& results, const TensorLists& blocks,
                         const Tensors& inputs,
                         const c10d::AllgatherOptions& options);
  Draft PrepareReduceScatter(const at::Tensor& output, const Tensors& blocks,
                             const c10d::ReduceScatterOptions& options);
  Draft PrepareAllToAll(const Tensors& outputs, const Tensors& inputs,
                        const c10d::AllToAllOptions& options);
  Handle LaunchAll(const std::vector<Draft>& works, const Tensors& results,
                   bool is_async);
  Handle PointToPoint(Call call, const Tensors& tensors,
                      std::optional<int> peer, int tag);

  const StorePointer store_;
  const c10::intrusive_ptr<Options> options_;
  const std::string handle_ = RandomName();
  std::atomic<std::shared_ptr<Session>> session_;
  std::atomic<uint64_t> collectives_ = 0;
};

}  // namespace mrc::pytorch

#endif  // MRC_TORCH_C10D_BACKEND_H_
