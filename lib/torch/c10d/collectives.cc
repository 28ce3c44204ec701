// Checks each call's tensors, and turns the call into a plan.

#include "torch/c10d/arguments.h"
#include "torch/c10d/backend.h"
#include "torch/c10d/sparse.h"

namespace mrc::pytorch {
namespace {

using NoAutograd = at::AutoDispatchBelowADInplaceOrView;

std::vector<Bytes> Outputs(Work& work, const Backend::Tensors& tensors) {
  std::vector<Bytes> blocks;
  for (const at::Tensor& tensor : tensors)
    blocks.push_back(work.staging.Output(tensor));
  return blocks;
}

// The rank's own may be `output`.
std::vector<Bytes> Inputs(Work& work, const Backend::Tensors& tensors, int rank,
                          Bytes output) {
  std::vector<Bytes> blocks;
  for (const at::Tensor& tensor : tensors) {
    blocks.push_back(work.staging.Input(
        tensor, std::cmp_equal(blocks.size(), rank) ? output : Bytes()));
  }
  return blocks;
}

// Several tensors of one rank are replicas. The call works on one of them.
Bytes Replicas(Work& work, int64_t chosen, bool is_input) {
  const Backend::Tensors& tensors = work.results;
  TORCH_CHECK_VALUE(chosen >= 0 && std::cmp_less(chosen, tensors.size()),
                    "there is no tensor ", chosen, " in a list of ",
                    tensors.size());
  const at::Tensor& first = tensors[chosen];
  CheckAlike(tensors, first);
  work.Sign(first);
  const Bytes data = is_input ? work.staging.InputAndOutput(first)
                              : work.staging.Output(first);
  for (const at::Tensor& tensor : tensors) {
    TORCH_CHECK_VALUE(tensor.sizes() == first.sizes(),
                      "the tensors of one rank must have one shape");
    if (&tensor != &first) work.staging.Mirror(tensor, first);
  }
  return data;
}

Bytes ReduceReplicas(Work& work) {
  if (work.results.size() > 1)
    work.AwaitResultsIn(work.results, PendingResults::Kind::kAny);
  const Bytes data = Replicas(work, 0, true);
  for (size_t i = 1; i < work.results.size(); ++i) {
    work.operation().reduce(data, data.data(),
                            work.staging.Input(work.results[i]).data());
  }
  return data;
}

}  // namespace

Backend::Draft Backend::Prepare(Call call, const Tensors& inputs,
                                const Tensors& results,
                                std::chrono::milliseconds timeout) {
  TORCH_CHECK_VALUE(call == Call::kBarrier || !inputs.empty(),
                    "the list of tensors is empty");
  std::shared_ptr<Session> session = session_;
  TORCH_CHECK(session != nullptr,
              "a group that is made with enable_reconfigure has no ranks until "
              "it is reconfigured");
  Draft work = c10::make_intrusive<Work>(
      std::move(session), rank_, call, inputs,
      ToDuration(timeout.count() > 0 ? timeout : options_->timeout));
  work->AwaitResultsIn(inputs, PendingResults::Kind::kLate);
  work->AwaitResultsIn(results, PendingResults::Kind::kLate);
  work->results = results;
  return work;
}

void Backend::SetRoot(const Draft& work, int64_t root) const {
  TORCH_CHECK_VALUE(root >= 0 && root < size_, "the root cannot be rank ", root,
                    " in a group of ", size_);
  work->operation().signature.root = static_cast<int32_t>(root);
}

void Backend::SetReduction(const Draft& work, const c10d::ReduceOp& reduction,
                           bool gets_result) const {
  work->SetReduction(reduction);
  if (reduction.op_ != c10d::ReduceOp::AVG || !gets_result) return;
  work->afterwards = [size = size_](Work& done) {
    for (const at::Tensor& result : done.results) result.div_(size);
  };
}

Backend::Handle Backend::Launch(Draft work, bool is_async) {
  work->Launch(is_async,
               collectives_ += work->operation().is_collective ? 1 : 0);
  return work;
}

// Collectives end in order, and a failure ends the later ones too. So the last
// stands for all.
Backend::Handle Backend::LaunchAll(const std::vector<Draft>& works,
                                   const Tensors& results, bool is_async) {
  TORCH_CHECK_VALUE(!works.empty(), "the list of tensors is empty");
  Work& last = *works.back();
  last.afterwards = [before = std::move(last.afterwards), results](Work& done) {
    if (before) before(done);
    done.results = results;
  };
  for (size_t i = 0; i < works.size(); ++i) {
    works[i]->Sign(works.size() - i);
    Launch(works[i], is_async);
  }
  return works.back();
}

Backend::Handle Backend::barrier(const c10d::BarrierOptions& options) {
  const Draft work = Prepare(Call::kBarrier, {}, {}, options.timeout);
  PlannerOf(work).Barrier();
  return Launch(work, options.asyncOp);
}

// Any barrier that times out names every rank that has not come.
void Backend::monitoredBarrier(const c10d::BarrierOptions& options,
                               bool /*wait_all_ranks*/) {
  barrier(options)->wait();
}

Backend::Handle Backend::broadcast(Tensors& tensors,
                                   const c10d::BroadcastOptions& options) {
  const NoAutograd guard;
  const Draft work =
      Prepare(Call::kBroadcast, tensors, tensors, options.timeout);
  SetRoot(work, options.rootRank);
  PlannerOf(work).Broadcast(
      Replicas(*work, options.rootTensor, rank_ == options.rootRank),
      options.rootRank);
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::reduce(Tensors& tensors,
                                const c10d::ReduceOptions& options) {
  const NoAutograd guard;
  const at::Tensor& tensor = OnlyOne(tensors, "tensor");
  const bool is_root = rank_ == options.rootRank;
  const Draft work = Prepare(Call::kReduce, tensors, tensors, options.timeout);
  SetRoot(work, options.rootRank);
  SetReduction(work, options.reduceOp, is_root);
  work->Sign(tensor);
  PlannerOf(work).Reduce(is_root ? work->staging.InputAndOutput(tensor)
                                 : work->staging.Input(tensor),
                         options.rootRank);
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::allreduce(Tensors& tensors,
                                   const c10d::AllreduceOptions& options) {
  if (!tensors.empty() && tensors[0].is_sparse())
    return allreduce_sparse(tensors, options);
  const NoAutograd guard;
  const Draft work =
      Prepare(Call::kAllReduce, tensors, tensors, options.timeout);
  SetReduction(work, options.reduceOp, true);
  PlannerOf(work).AllReduce(ReduceReplicas(*work), tensors[0].itemsize());
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::allreduce_sparse(
    Tensors& tensors, const c10d::AllreduceOptions& options) {
  const NoAutograd guard;
  TORCH_CHECK_VALUE(options.reduceOp.op_ == c10d::ReduceOp::SUM,
                    "sparse tensors can be reduced only by ReduceOp.SUM");
  const Draft work =
      Prepare(Call::kSparseAllReduce, tensors, tensors, options.timeout);
  CheckAlike(tensors, tensors[0]);
  PlanSparseSum(*work, rank_, size_);
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::allreduce_coalesced(
    Tensors& tensors, const c10d::AllreduceCoalescedOptions& options) {
  const NoAutograd guard;
  const Draft work =
      Prepare(Call::kAllReduce, tensors, tensors, options.timeout);
  CheckSameType(tensors, tensors[0]);
  SetReduction(work, options.reduceOp, true);
  work->Sign(tensors);
  PlannerOf(work).AllReduce(work->staging.InputAndOutput(tensors),
                            tensors[0].itemsize());
  return Launch(work, options.asyncOp);
}

// Each rank's block is a list like its inputs.
Backend::Draft Backend::PrepareAllGather(
    const Tensors& results, const TensorLists& blocks, const Tensors& inputs,
    const c10d::AllgatherOptions& options) {
  const Draft work =
      Prepare(Call::kAllGather, inputs, results, options.timeout);
  CheckOneForEachRank(blocks.size(), size_);
  std::vector<Bytes> outputs;
  for (const Tensors& block : blocks) {
    TORCH_CHECK_VALUE(block.size() == inputs.size(), "expected ", inputs.size(),
                      " outputs for each rank, not ", block.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      CheckSameType(block[i], inputs[i]);
    work->Sign(block);
    outputs.push_back(work->staging.Output(block));
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    CheckAlike(blocks[rank_][i], inputs[i]);
  PlannerOf(work).AllGather(outputs,
                            work->staging.Input(inputs, outputs[rank_]));
  return work;
}

Backend::Handle Backend::allgather(TensorLists& outputs, Tensors& inputs,
                                   const c10d::AllgatherOptions& options) {
  const NoAutograd guard;
  TORCH_CHECK_VALUE(!inputs.empty() && outputs.size() == inputs.size(),
                    "expected a list of outputs for each input");
  TensorLists blocks;
  for (size_t i = 0; i < outputs[0].size(); ++i) {
    if (i % inputs.size() == 0) blocks.emplace_back();
    blocks.back().push_back(outputs[0][i]);
  }
  const Draft work = PrepareAllGather(outputs[0], blocks, inputs, options);
  for (size_t list = 1; list < outputs.size(); ++list) {
    TORCH_CHECK_VALUE(outputs[list].size() == outputs[0].size(),
                      "the lists of outputs must have one length");
    for (size_t i = 0; i < outputs[0].size(); ++i)
      work->staging.Mirror(outputs[list][i], outputs[0][i]);
  }
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::_allgather_base(
    at::Tensor& output, at::Tensor& input,
    const c10d::AllgatherOptions& options) {
  Tensors outputs = {output};
  Tensors inputs = {input};
  return allgather_into_tensor_coalesced(outputs, inputs, options);
}

Backend::Handle Backend::allgather_coalesced(
    TensorLists& outputs, Tensors& inputs,
    const c10d::AllgatherOptions& options) {
  const NoAutograd guard;
  Tensors results;
  for (const Tensors& block : outputs)
    results.insert(results.end(), block.begin(), block.end());
  return Launch(PrepareAllGather(results, outputs, inputs, options),
                options.asyncOp);
}

Backend::Handle Backend::allgather_into_tensor_coalesced(
    Tensors& outputs, Tensors& inputs, const c10d::AllgatherOptions& options) {
  const NoAutograd guard;
  TORCH_CHECK_VALUE(outputs.size() == inputs.size(),
                    "expected an output for each input");
  TensorLists blocks(size_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensors parts = SplitLike(outputs[i], inputs[i], size_);
    for (int rank = 0; rank < size_; ++rank)
      blocks[rank].push_back(parts[rank]);
  }
  return Launch(PrepareAllGather(outputs, blocks, inputs, options),
                options.asyncOp);
}

Backend::Handle Backend::gather(TensorLists& outputs, Tensors& inputs,
                                const c10d::GatherOptions& options) {
  const NoAutograd guard;
  const at::Tensor& input = OnlyOne(inputs, "input");
  const bool is_root = rank_ == options.rootRank;
  const Draft work =
      Prepare(Call::kGather, inputs,
              is_root ? OnlyOne(outputs, "list of outputs") : Tensors(),
              options.timeout);
  SetRoot(work, options.rootRank);
  work->Sign(input);
  if (is_root) CheckOneForEachRank(work->results.size(), size_);
  CheckAlike(work->results, input);
  const std::vector<Bytes> blocks = Outputs(*work, work->results);
  PlannerOf(work).Gather(
      blocks, work->staging.Input(input, is_root ? blocks[rank_] : Bytes()),
      options.rootRank);
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::scatter(Tensors& outputs, TensorLists& inputs,
                                 const c10d::ScatterOptions& options) {
  const NoAutograd guard;
  const at::Tensor& output = OnlyOne(outputs, "output");
  const bool is_root = rank_ == options.rootRank;
  const Draft work = Prepare(Call::kScatter, outputs, outputs, options.timeout);
  SetRoot(work, options.rootRank);
  work->Sign(output);
  const Tensors blocks =
      is_root ? OnlyOne(inputs, "list of inputs") : Tensors();
  if (is_root) CheckOneForEachRank(blocks.size(), size_);
  CheckAlike(blocks, output);
  const Bytes data = work->staging.Output(output);
  PlannerOf(work).Scatter(data, Inputs(*work, blocks, rank_, data),
                          options.rootRank);
  return Launch(work, options.asyncOp);
}

Backend::Draft Backend::PrepareReduceScatter(
    const at::Tensor& output, const Tensors& blocks,
    const c10d::ReduceScatterOptions& options) {
  CheckOneForEachRank(blocks.size(), size_);
  CheckSameType(blocks, output);
  CheckAlike(blocks[rank_], output);
  const Draft work =
      Prepare(Call::kReduceScatter, blocks, {output}, options.timeout);
  SetReduction(work, options.reduceOp, true);
  work->Sign(blocks);
  const Bytes data = work->staging.Output(output);
  PlannerOf(work).ReduceScatter(data, Inputs(*work, blocks, rank_, data));
  return work;
}

Backend::Handle Backend::reduce_scatter(
    Tensors& outputs, TensorLists& inputs,
    const c10d::ReduceScatterOptions& options) {
  const NoAutograd guard;
  const Draft work = PrepareReduceScatter(
      OnlyOne(outputs, "output"), OnlyOne(inputs, "list of inputs"), options);
  return LaunchAll({work}, outputs, options.asyncOp);
}

Backend::Handle Backend::_reduce_scatter_base(
    at::Tensor& output, at::Tensor& input,
    const c10d::ReduceScatterOptions& options) {
  Tensors outputs = {output};
  Tensors inputs = {input};
  return reduce_scatter_tensor_coalesced(outputs, inputs, options);
}

// One by one, as the types may differ.
Backend::Handle Backend::reduce_scatter_tensor_coalesced(
    Tensors& outputs, Tensors& inputs,
    const c10d::ReduceScatterOptions& options) {
  const NoAutograd guard;
  TORCH_CHECK_VALUE(outputs.size() == inputs.size(),
                    "expected an output for each input");
  std::vector<Draft> works;
  for (size_t i = 0; i < inputs.size(); ++i) {
    works.push_back(PrepareReduceScatter(
        outputs[i], SplitLike(inputs[i].contiguous(), outputs[i], size_),
        options));
  }
  return LaunchAll(works, outputs, options.asyncOp);
}

Backend::Draft Backend::PrepareAllToAll(const Tensors& outputs,
                                        const Tensors& inputs,
                                        const c10d::AllToAllOptions& options) {
  CheckOneForEachRank(outputs.size(), size_);
  CheckOneForEachRank(inputs.size(), size_);
  CheckSameType(outputs, inputs[0]);
  CheckSameType(inputs, inputs[0]);
  CheckAlike(outputs[rank_], inputs[rank_]);
  const Draft work = Prepare(Call::kAllToAll, inputs, outputs, options.timeout);
  const std::vector<Bytes> blocks = Outputs(*work, outputs);
  PlannerOf(work).AllToAll(blocks, Inputs(*work, inputs, rank_, blocks[rank_]));
  return work;
}

Backend::Handle Backend::alltoall_base(at::Tensor& output, at::Tensor& input,
                                       std::vector<int64_t>& output_splits,
                                       std::vector<int64_t>& input_splits,
                                       const c10d::AllToAllOptions& options) {
  const NoAutograd guard;
  const Draft work =
      PrepareAllToAll(SplitRows(output, output_splits, size_),
                      SplitRows(input, input_splits, size_), options);
  work->results = {output};
  return Launch(work, options.asyncOp);
}

Backend::Handle Backend::alltoall(Tensors& outputs, Tensors& inputs,
                                  const c10d::AllToAllOptions& options) {
  const NoAutograd guard;
  return Launch(PrepareAllToAll(outputs, inputs, options), options.asyncOp);
}

Backend::Handle Backend::PointToPoint(Call call, const Tensors& tensors,
                                      std::optional<int> peer, int tag) {
  const NoAutograd guard;
  const at::Tensor& tensor = OnlyOne(tensors, "tensor");
  TORCH_CHECK_VALUE(tag >= 0, "a tag cannot be negative");
  TORCH_CHECK_VALUE(!peer || (*peer >= 0 && *peer < size_ && *peer != rank_),
                    "rank ", *peer, " is not another rank of this group of ",
                    size_);
  const Draft work = Prepare(call, tensors, tensors, c10d::kUnsetTimeout);
  work->Sign(tensor);
  const bool sends = call == Call::kSend;
  work->operation().plan.Add({.kind = sends ? Step::kSend : Step::kReceive,
                              .peer = peer.value_or(kAnyRank),
                              .label = static_cast<uint32_t>(tag),
                              .data = sends ? work->staging.Input(tensor)
                                            : work->staging.Output(tensor)});
  return Launch(work, true);
}

Backend::Handle Backend::send(Tensors& tensors, int to, int tag) {
  return PointToPoint(Call::kSend, tensors, to, tag);
}

Backend::Handle Backend::recv(Tensors& tensors, int from, int tag) {
  return PointToPoint(Call::kReceive, tensors, from, tag);
}

Backend::Handle Backend::recvAnysource(Tensors& tensors, int tag) {
  return PointToPoint(Call::kReceive, tensors, std::nullopt, tag);
}

}  // namespace mrc::pytorch
