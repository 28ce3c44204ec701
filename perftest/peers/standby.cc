#include "peers/standby.h"

#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"

namespace mrc::perf {

absl::StatusOr<std::unique_ptr<Standby>> Standby::Create(const Device& device) {
  auto qps = SideQps::Create(device, 1);
  if (!qps.ok()) return qps.status();
  std::unique_ptr<Standby> standby(new Standby(*std::move(qps)));
  const Library& library = device.library();
  standby->region_ = {
      library.ibv_reg_mr(device.domain(), &standby->slots_, sizeof(Slots),
                         IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      {library.ibv_dereg_mr}};
  if (standby->region_ == nullptr) return library.CallError("ibv_reg_mr");
  return standby;
}

Card Standby::MakeCard(const Gid& own) const {
  return {.gid = own,
          .qpns = qps_.numbers(),
          .address = reinterpret_cast<uintptr_t>(&slots_.in),
          .rkey = region_->rkey};
}

absl::Status Standby::Connect(const Parameters& test, const Gid& own,
                              const Card& peer) {
  if (peer.qpns.size() != 1) return Error(EPROTO, "the peer made no QP");
  peer_slot_ = peer.address;
  peer_key_ = peer.rkey;
  absl::Status status = qps_.Connect(0, test, own, peer.gid, peer.qpns[0]);
  for (uint32_t i = 0; i < SideQps::kDepth && status.ok(); ++i) {
    status = qps_.PostReceive(0);
  }
  return status;
}

void Standby::Poll() {
  while (const std::optional<ibv_wc> completion = qps_.Poll()) {
    failed_ |= completion->status != IBV_WC_SUCCESS;
    if (failed_) continue;
    if ((completion->opcode & IBV_WC_RECV) == 0) {
      --posted_;
      continue;
    }
    failed_ |= !qps_.PostReceive(0).ok();
    if (const uint32_t size = ntohl(completion->imm_data); size != 0) {
      arrived_size_ = std::min<uint32_t>(size, sizeof slots_.in.bytes);
    } else {
      delivered_ = offered_;
    }
  }
}

void Standby::Offer(Piece piece) {
  if (offered_ != delivered_ || piece.bytes.empty()) return;
  const size_t size =
      piece.bytes.copy(slots_.out.bytes.data(), slots_.out.bytes.size());
  slots_.out.offset_be = htobe64(piece.offset);
  offered_ = piece.offset + size;
  Post(static_cast<uint32_t>(size));
}

std::optional<Standby::Piece> Standby::Peek() const {
  if (arrived_size_ == 0) return std::nullopt;
  return Piece{be64toh(slots_.in.offset_be),
               {slots_.in.bytes.data(), arrived_size_}};
}

void Standby::Take() {
  arrived_size_ = 0;
  Post(0);
}

void Standby::Post(uint32_t size) {
  ibv_sge source = {.addr = reinterpret_cast<uintptr_t>(&slots_.out),
                    .length = uint32_t{offsetof(Slot, bytes)} + size,
                    .lkey = region_->lkey};
  ibv_send_wr request = {};
  request.sg_list = &source;
  request.num_sge = size == 0 ? 0 : 1;
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.imm_data = htonl(size);
  request.wr.rdma.remote_addr = peer_slot_;
  request.wr.rdma.rkey = peer_key_;
  ++posted_;
  failed_ |= !qps_.PostSend(0, request).ok();
}

}  // namespace mrc::perf
