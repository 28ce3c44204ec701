#include "verbs/request_builder.h"

#include <algorithm>
#include <cerrno>
#include <new>
#include <utility>

#include "api/entry_point.h"
#include "verbs/qp.h"

namespace mrc::verbs {
namespace {

RequestBuilder& Of(ibv_qp_ex* qp) {
  return static_cast<VerbsQp*>(qp)->builder();
}

ibv_send_wr& Begin(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  return Of(qp).Add(*qp, opcode);
}

int CompleteBatch(ibv_qp_ex* extended) {
  VerbsQp* qp = static_cast<VerbsQp*>(extended);
  const int result = api::ErrnoOnFailure(
      "ibv_wr_complete", {{"qp", qp}}, [&] { return qp->builder().Post(*qp); });
  qp->builder().End();
  return result;
}

}  // namespace

void RequestBuilder::Install(ibv_qp_ex& calls) {
  calls.wr_start = [](ibv_qp_ex* qp) { Of(qp).Start(); };
  calls.wr_abort = [](ibv_qp_ex* qp) { Of(qp).End(); };
  calls.wr_complete = CompleteBatch;

  calls.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    Begin(qp, IBV_WR_RDMA_WRITE).wr.rdma = {address, rkey};
  };
  calls.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address,
                               __be32 immediate) {
    ibv_send_wr& wr = Begin(qp, IBV_WR_RDMA_WRITE_WITH_IMM);
    wr.wr.rdma = {address, rkey};
    wr.imm_data = immediate;
  };
  calls.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    Begin(qp, IBV_WR_RDMA_READ).wr.rdma = {address, rkey};
  };
  calls.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address,
                               uint64_t compare, uint64_t swap) {
    Begin(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap,
                                                      rkey};
  };
  calls.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address,
                                 uint64_t add) {
    Begin(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, rkey};
  };
  calls.wr_send = [](ibv_qp_ex* qp) { Begin(qp, IBV_WR_SEND); };
  calls.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
    Begin(qp, IBV_WR_SEND_WITH_IMM).imm_data = immediate;
  };
  calls.wr_send_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    Begin(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = rkey;
  };
  calls.wr_local_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    Begin(qp, IBV_WR_LOCAL_INV).invalidate_rkey = rkey;
  };
  calls.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* window, uint32_t rkey,
                        const ibv_mw_bind_info* info) {
    Begin(qp, IBV_WR_BIND_MW).bind_mw = {window, rkey, *info};
  };
  calls.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* handle, uint32_t qpn,
                            uint32_t qkey) {
    Of(qp).SetAddress(handle, qpn, qkey);
  };

  calls.wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address,
                        uint32_t length) {
    const ibv_sge sge{address, length, key};
    Of(qp).SetSges({&sge, 1});
  };
  calls.wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
    Of(qp).SetSges({list, count});
  };
  calls.wr_set_inline_data = [](ibv_qp_ex* qp, void* data, size_t length) {
    const ibv_data_buf buffer{data, length};
    Of(qp).SetInline({&buffer, 1});
  };
  calls.wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count,
                                     const ibv_data_buf* list) {
    Of(qp).SetInline({list, count});
  };
}

void RequestBuilder::Start() {
  mutex_.lock();
  count_ = 0;
  fault_ = Fault::kNone;
}

template <typename Step>
void RequestBuilder::ChangeLast(const Step& step) {
  if (fault_ == Fault::kNone && count_ == 0) fault_ = Fault::kNoRequest;
  if (fault_ != Fault::kNone) return;
  try {
    step(requests_[count_ - 1]);
  } catch (const std::bad_alloc&) {
    fault_ = Fault::kNoMemory;
  }
}

ibv_send_wr& RequestBuilder::Add(const ibv_qp_ex& qp, ibv_wr_opcode opcode) {
  try {
    if (count_ == requests_.size()) requests_.emplace_back();
  } catch (const std::bad_alloc&) {
    fault_ = Fault::kNoMemory;
    return lost_;
  }
  Request& request = requests_[count_++];
  request.sges.clear();
  ibv_send_wr& wr = request.wr = {};
  wr.wr_id = qp.wr_id;
  wr.opcode = opcode;
  // Here it is the setter that makes data inline.
  wr.send_flags = qp.wr_flags & ~IBV_SEND_INLINE;
  return wr;
}

void RequestBuilder::SetAddress(ibv_ah* handle, uint32_t qpn, uint32_t qkey) {
  ChangeLast([&](Request& last) { last.wr.wr.ud = {handle, qpn, qkey}; });
}

void RequestBuilder::SetSges(std::span<const ibv_sge> sges) {
  ChangeLast(
      [&](Request& last) { last.sges.assign(sges.begin(), sges.end()); });
}

void RequestBuilder::SetInline(std::span<const ibv_data_buf> buffers) {
  ChangeLast([&](Request& last) {
    std::vector<uint8_t>& data = last.inline_data;
    data.clear();
    for (const ibv_data_buf& buffer : buffers) {
      // One byte too many is enough for the request to be refused.
      const size_t length =
          std::min(buffer.length, kMaxInlineSize + 1 - data.size());
      const auto* bytes = static_cast<const uint8_t*>(buffer.addr);
      data.insert(data.end(), bytes, bytes + length);
    }
    last.sges = {{reinterpret_cast<uintptr_t>(data.data()),
                  static_cast<uint32_t>(data.size()), 0}};
    last.wr.send_flags |= IBV_SEND_INLINE;
  });
}

absl::Status RequestBuilder::Post(const VerbsQp& qp) {
  if (fault_ == Fault::kNoMemory) return Error(ENOMEM, "out of memory");
  if (fault_ == Fault::kNoRequest) {
    return Error(EINVAL, "data was set before any request was begun");
  }
  if (count_ > qp.device_qp().room()) return qp.Refusal(PostResult::kQueueFull);
  ibv_send_wr* first = nullptr;
  for (size_t i = count_; i-- > 0;) {
    ibv_send_wr& wr = requests_[i].wr;
    wr.next = std::exchange(first, &wr);
    wr.sg_list = requests_[i].sges.data();
    wr.num_sge = static_cast<int>(requests_[i].sges.size());
    if (absl::Status status = qp.CheckSend(wr); !status.ok()) return status;
  }
  return qp.Post(first);
}

}  // namespace mrc::verbs
