#include "rdma/endpoint.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <random>
#include <utility>

#include "base/error.h"
#include "rdma/qp_setup.h"

namespace mrc::perf {
namespace {

constexpr uint32_t kPsnMask = 0xFFFFFF;

}  // namespace

void Write::SetImmediate(uint32_t value) {
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  request.imm_data = htonl(value);
}

Endpoint::Endpoint(const Device& device, const Parameters& test, Rank rank)
    : device_(device),
      library_(device.library()),
      test_(test),
      rank_(rank),
      partners_(test.traffic.PartnersOf(rank)),
      ring_(test.RingBytes()),
      first_psn_(std::random_device()() & kPsnMask),
      qps_(partners_.size() * test.QpsToEachPartner()) {
  if (!test.Immediates() && !test.latency) return;
  for (const uint32_t size : test.Sizes()) {
    receives_ = std::max(receives_, 2 * test.Window(size));
  }
}

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Create(
    const Device& device, const Parameters& test, Rank rank) {
  std::unique_ptr<Endpoint> endpoint(new Endpoint(device, test, rank));
  if (endpoint->partners_.empty()) return endpoint;
  absl::Status status = endpoint->RegisterRings();
  if (status.ok()) status = endpoint->CreateHint();
  if (status.ok()) status = endpoint->CreateQps();
  if (!status.ok()) return status;
  return endpoint;
}

absl::Status Endpoint::RegisterRings() {
  const uint64_t each_way = qps_.size() * ring_;
  const bool both_ways =
      test_.latency || (std::ranges::any_of(partners_, &Partner::is_target) &&
                        std::ranges::any_of(partners_, &Partner::is_source));
  auto buffer = Buffer::Register(device_, each_way * (both_ways ? 2 : 1));
  if (!buffer.ok()) return buffer.status();
  buffer_ = *std::move(buffer);
  any_on_gpu_ = buffer_->on_gpu();
  send_rings_ = buffer_->data() + (both_ways ? each_way : 0);
  return absl::OkStatus();
}

absl::Status Endpoint::CreateHint() {
  if (device_.limits().qp_attr.max_qp_hint == 0) return absl::OkStatus();
  const auto count = [](const std::vector<Partner>& partners, auto is) {
    return std::max(1, static_cast<int>(std::ranges::count_if(partners, is)));
  };
  mrc_qp_hint_init_attr init = {};
  init.attr.num_qps_per_peer = static_cast<int>(test_.QpsToEachPartner());
  init.attr.num_send_peers = count(partners_, &Partner::is_target);
  init.attr.num_remote_recv_peers =
      count(test_.traffic.PartnersOf(partners_[0].rank), &Partner::is_source);
  hint_ = {library_.mrc_create_qp_hint(device_.context(), &init),
           {library_.mrc_destroy_qp_hint}};
  return hint_ ? absl::OkStatus() : library_.CallError("mrc_create_qp_hint");
}

absl::Status Endpoint::CreateQps() {
  mrc_qp_init_attr init = {};
  init.cap.max_send_wr = static_cast<uint32_t>(test_.depth) + kMaxCreditWrites;
  init.cap.max_recv_wr = std::max(receives_, 1U);
  init.cap.max_send_sge = 1;
  init.cap.max_recv_sge = 1;
  init.cap.max_inline_data = static_cast<uint32_t>(test_.inline_size);
  init.pd = device_.domain();

  cqs_.resize(test_.threads);
  const uint64_t entries =
      qps_.size() / cqs_.size() * (init.cap.max_send_wr + receives_);
  for (Owned<mrc_cq>& cq : cqs_) {
    cq = {library_.mrc_create_cq(device_.context(), static_cast<int>(entries),
                                 nullptr, nullptr, 0),
          {library_.mrc_destroy_cq}};
    if (cq == nullptr) return library_.CallError("mrc_create_cq");
  }

  for (uint32_t i = 0; i < qps_.size(); ++i) {
    Qp& qp = qps_[i];
    mrc_qp_init_attr asked = init;
    asked.send_cq = asked.recv_cq = cqs_[ThreadOf(i)].get();
    qp.handle = {library_.mrc_create_qp(device_.context(), &asked),
                 {library_.mrc_destroy_qp}};
    if (qp.handle == nullptr) return library_.CallError("mrc_create_qp");
    if (library_.mrc_get_qpn(qp.handle.get(), &qp.number) != 0) {
      return library_.CallError("mrc_get_qpn");
    }
  }
  return absl::OkStatus();
}

std::vector<Card> Endpoint::MakeCards() const {
  std::vector<Card> cards;
  uint32_t qp = 0;
  for (const Partner& partner : partners_) {
    Card card = device_.MakeCard(rank_);
    card.to = partner.rank;
    card.first_psn = first_psn_;
    card.address = reinterpret_cast<uintptr_t>(ReceiveRing(qp));
    card.rkey = buffer_->rkey();
    card.on_gpu = buffer_->on_gpu();
    while (card.qpns.size() < test_.QpsToEachPartner())
      card.qpns.push_back(qps_[qp++].number);
    cards.push_back(std::move(card));
  }
  return cards;
}

absl::Status Endpoint::Connect(const std::vector<Card>& cards,
                               const std::vector<Gid>& sources, uint32_t mtu) {
  const auto fits = [&](const Card& card, const Partner& partner) {
    return card.from == partner.rank &&
           card.qpns.size() == test_.QpsToEachPartner();
  };
  if (!std::ranges::equal(cards, partners_, fits)) {
    return Error(EPROTO, "the peers did not make the QPs that the test needs");
  }
  mtu_ = mtu;
  absl::Status status;
  for (size_t i = 0; i < cards.size() && status.ok(); ++i) {
    status = ConnectPartner(i, sources[i], cards[i]);
  }
  return status;
}

absl::Status Endpoint::ConnectPartner(size_t partner, const Gid& source,
                                      const Card& card) {
  any_on_gpu_ |= card.on_gpu;
  partner_gids_.push_back(std::bit_cast<ibv_gid>(card.gid.bytes));
  const QpSetup setup = {device_,     test_, source,    card,
                         hint_.get(), mtu_,  first_psn_};
  for (size_t i = 0; i < card.qpns.size(); ++i) {
    const auto qp = static_cast<uint32_t>(partner * card.qpns.size() + i);
    qps_[qp].peer_key = card.rkey;
    qps_[qp].peer_ring = card.address + i * ring_;
    absl::Status status = setup.Apply(qps_[qp].handle.get(), card.qpns[i]);
    if (status.ok()) status = PostReceives(qp, receives_);
    if (!status.ok()) return status;
  }
  return absl::OkStatus();
}

void Endpoint::Prepare(Write& write, WorkId id, uint64_t offset,
                       uint32_t size) const {
  write.source = {.addr = reinterpret_cast<uintptr_t>(SendRing(id.qp)) + offset,
                  .length = size,
                  .lkey = buffer_->lkey()};
  ibv_send_wr& request = write.request;
  request.wr_id = std::bit_cast<uint64_t>(id);
  request.sg_list = &write.source;
  request.num_sge = size == 0 ? 0 : 1;
  request.opcode = IBV_WR_RDMA_WRITE;
  request.send_flags = id.count > 0 ? IBV_SEND_SIGNALED : 0;
  if (size > 0 && size <= test_.inline_size && !buffer_->on_gpu()) {
    request.send_flags |= IBV_SEND_INLINE;
  }
  request.wr.rdma.remote_addr = qps_[id.qp].peer_ring + offset;
  request.wr.rdma.rkey = qps_[id.qp].peer_key;
}

absl::Status Endpoint::Post(uint32_t qp, std::span<Write> writes) {
  ibv_send_wr* first = nullptr;
  for (auto at = writes.rbegin(); at != writes.rend(); ++at) {
    at->request.next = std::exchange(first, &at->request);
  }
  ibv_send_wr* refused = nullptr;
  const int code =
      library_.mrc_post_send(qps_[qp].handle.get(), first, &refused);
  return code == 0 ? absl::OkStatus()
                   : library_.CallError("mrc_post_send", code);
}

absl::Status Endpoint::PostReceives(uint32_t qp, uint32_t count) {
  std::array<ibv_recv_wr, 32> chain;
  while (count > 0) {
    ibv_recv_wr* first = nullptr;
    for (size_t i = 0; i < chain.size() && count > 0; ++i, --count) {
      chain[i] = {
          .wr_id = std::bit_cast<uint64_t>(WorkId{qp, WorkId::Kind::kReceive}),
          .next = first,
          .sg_list = nullptr,
          .num_sge = 0};
      first = &chain[i];
    }
    ibv_recv_wr* refused = nullptr;
    if (library_.mrc_post_recv(qps_[qp].handle.get(), first, &refused) != 0) {
      return library_.CallError("mrc_post_recv");
    }
  }
  return absl::OkStatus();
}

absl::Status Endpoint::Poll(uint32_t thread, std::span<ibv_wc>& completions) {
  const int count = library_.mrc_poll_cq(cqs_[thread].get(),
                                         static_cast<int>(completions.size()),
                                         completions.data());
  if (count < 0) return library_.CallError("mrc_poll_cq");
  completions = completions.first(count);
  for (const ibv_wc& completion : completions) {
    if (completion.status != IBV_WC_SUCCESS) return CompletionError(completion);
  }
  return absl::OkStatus();
}

absl::Status Endpoint::CompletionError(const ibv_wc& completion) const {
  const uint32_t qp = std::bit_cast<WorkId>(completion.wr_id).qp;
  char cause[512] = "";
  if (library_.has_extensions) {
    library_.mrc_ext_qp_error(qps_[qp].handle.get(), cause, sizeof(cause));
  }
  std::string text = library_.ibv_wc_status_str(completion.status);
  if (test_.traffic.ranks > 2) {
    absl::StrAppend(&text, " on a QP to rank ", partners_[PartnerOf(qp)].rank);
  }
  return Error(EIO, text, *cause != '\0' ? ": " : "", cause);
}

}  // namespace mrc::perf
