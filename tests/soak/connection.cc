#include "soak/connection.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <deque>

namespace mrc::test {
namespace {

constexpr uint32_t kMostPieces = 8;
constexpr uint32_t kMostGap = 64;
constexpr uint32_t kCountAt = 2 * Connection::kBankSize;
constexpr uint32_t kWord = sizeof(uint64_t);
constexpr uint32_t kLongestRead = 64 << 10;
constexpr uint32_t kLongestLifeMs = 1500;
constexpr uint32_t kLongestPauseMs = 200;
// A verbs timeout with 7 retries: 270 ms, and for ever.
constexpr uint8_t kShortTimeout = 13;
constexpr uint8_t kNoTimeout = 0;
// For a connection whose id has them: few packets before the PSN wraps.
constexpr uint64_t kNearWrap = 0xC;

uint32_t FirstPsn(uint64_t id) {
  const auto psn = static_cast<uint32_t>(id >> 40);
  return (id & kNearWrap) == kNearWrap ? psn | 0xFFFF80 : psn;
}

}  // namespace

void LaneContext::Send(const Letter& letter) const {
  const int pipe = board.peers[letter.to.slot].lanes[lane].pipe[1];
  Require(write(pipe, &letter, sizeof letter) == sizeof letter);
}

Connection::Connection(LaneContext& lane, uint64_t id, PeerId peer,
                       bool offered_here)
    : lane_(lane),
      id_(id),
      peer_(peer),
      offered_here_(offered_here),
      target_(kCountAt + kWord),
      answers_(kWord + kLongestRead),
      source_mr_(Own(ibv_reg_mr(lane.host.pd.get(),
                                const_cast<uint8_t*>(lane.tape.data()),
                                lane.tape.size(), IBV_ACCESS_REMOTE_READ))),
      target_mr_(Own(ibv_reg_mr(lane.host.pd.get(), target_.data(),
                                target_.size(), kAnyAccess))),
      answers_mr_(Own(ibv_reg_mr(lane.host.pd.get(), answers_.data(),
                                 answers_.size(), IBV_ACCESS_LOCAL_WRITE))),
      qp_(lane.queues.NewQp()),
      qpn_(qp_->number()),
      leave_at_(lasting() ? kNever
                          : Now() + 1ms * lane.random.Below(kLongestLifeMs)) {
  qp_->Modify(Change::To(IBV_QPS_INIT));
  PostReceive(0);
  PostReceive(1);
  ++lane_.board.qps;
  lane_.board.regions += 3;
}

Connection::Connection(LaneContext& lane, uint64_t id, PeerId peer)
    : Connection(lane, id, peer, true) {
  Tell(Letter::Kind::kOffer);
}

Connection::Connection(LaneContext& lane, const Letter& offer)
    : Connection(lane, offer.connection, offer.from, false) {
  Connect(offer);
  Tell(Letter::Kind::kAccept);
}

void Connection::Tell(Letter::Kind kind) const {
  if (!lane_.board.IsAlive(peer_)) return;
  lane_.Send({kind,
              id_,
              lane_.self,
              peer_,
              {lane_.host.gid, qpn_, target_mr_->rkey, target_.address()},
              {lane_.host.gid, qpn_, source_mr_->rkey,
               reinterpret_cast<uintptr_t>(lane_.tape.data())}});
}

void Connection::Connect(const Letter& letter) {
  remote_ = letter.target;
  remote_tape_ = letter.tape;
  Change rtr = Change::ToRtr(letter.target);
  rtr.verbs.rq_psn = FirstPsn(id_);
  rtr.verbs_mask |= IBV_QP_RQ_PSN;
  qp_->Modify(rtr);
  Change rts = Change::To(IBV_QPS_RTS);
  rts.verbs.sq_psn = FirstPsn(id_);
  rts.verbs.timeout = patient() ? kNoTimeout : kShortTimeout;
  rts.verbs.retry_cnt = rts.verbs.rnr_retry = 7;
  rts.verbs_mask |=
      IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
  qp_->Modify(rts);
}

std::vector<Connection::Piece> Connection::PiecesOf(uint32_t round,
                                                    bool of_offerer) const {
  Random random(id_ + uint64_t{2} * round + (of_offerer ? 1 : 0));
  std::vector<Piece> pieces(1 + random.Below(kMostPieces));
  const uint32_t share = kBankSize / pieces.size() - kMostGap;
  uint32_t to = round % 2 * kBankSize;
  for (Piece& piece : pieces) {
    piece.size =
        random.Below(share >> (random.Chance(0.5) ? 0 : random.Below(14)));
    piece.from = random.Below(lane_.tape.size() - piece.size);
    piece.to = to + random.Below(kMostGap);
    to = piece.to + piece.size;
  }
  return pieces;
}

void Connection::PostReceive(uint32_t round) {
  const Piece last = PiecesOf(round, !offered_here_).back();
  ibv_sge room{target_.address() + last.to, last.size, target_mr_->lkey};
  qp_->PostReceive({round, nullptr, &room, qp_->is_verbs() ? 1 : 0});
}

void Connection::AimRead(Write& request) {
  read_.size = lane_.random.Below(kLongestRead >> lane_.random.Below(14));
  read_.from = lane_.random.Below(lane_.tape.size() - read_.size - 1);
  request.opcode = IBV_WR_RDMA_READ;
  request.sge = {answers_.address() + kWord, read_.size, answers_mr_->lkey};
  request.wr.rdma = {remote_tape_.memory + read_.from, remote_tape_.rkey};
  if (lane_.board.sabotage == Sabotage::kRead) ++request.wr.rdma.remote_addr;
}

// Either kind leaves the count one higher, if it is done exactly once.
void Connection::AimAtomic(Write& request) {
  const bool adds = lane_.random.Chance(0.5);
  const uint64_t step = lane_.board.sabotage == Sabotage::kAtomic ? 2 : 1;
  request.opcode =
      adds ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_ATOMIC_CMP_AND_SWP;
  request.sge = {answers_.address(), kWord, answers_mr_->lkey};
  request.wr.atomic = {.remote_addr = remote_->memory + kCountAt,
                       .compare_add = adds ? step : rounds_sent_,
                       .swap = rounds_sent_ + step,
                       .rkey = remote_->rkey};
}

void Connection::PostRound() {
  std::deque<Write> list;
  const auto append = [&](const Piece& piece) -> Write& {
    const auto from = reinterpret_cast<uintptr_t>(&lane_.tape[piece.from]);
    Write* last = list.empty() ? nullptr : &list.back();
    Write& write = list.emplace_back(
        ibv_sge{from, piece.size, source_mr_->lkey}, *remote_, posted_++);
    write.wr.rdma.remote_addr += piece.to;
    if (last != nullptr) last->next = &write;
    return write;
  };
  if (qp_->is_verbs()) {
    AimRead(append({}));
    AimAtomic(append({}));
  }
  for (const Piece& piece : PiecesOf(rounds_sent_, offered_here_)) {
    append(piece);
  }
  list.back().opcode = qp_->is_verbs() && lane_.random.Chance(0.5)
                           ? IBV_WR_SEND_WITH_IMM
                           : IBV_WR_RDMA_WRITE_WITH_IMM;
  list.back().imm_data = htonl(rounds_sent_++);
  if (lane_.board.sabotage == Sabotage::kRequest && lasting()) {
    list.back().opcode = IBV_WR_RDMA_WRITE;
  }
  if (lane_.board.sabotage == Sabotage::kLength && qp_->is_verbs())
    list.back().sge.length /= 2;
  qp_->Post(list.front());
}

// What is right is cleared, so a stray or late write shows in this round or in
// a later one.
void Connection::CheckRound() {
  uint8_t* const bank = target_.data() + rounds_received_ % 2 * kBankSize;
  if (lane_.board.sabotage == Sabotage::kByte && rounds_received_ == 1) {
    bank[lane_.random.Below(kMostGap)] ^= 1;
  }
  bool right = true;
  for (const Piece& piece : PiecesOf(rounds_received_, !offered_here_)) {
    uint8_t* const at = target_.data() + piece.to;
    right &= std::memcmp(at, &lane_.tape[piece.from], piece.size) == 0;
    std::memset(at, 0, piece.size);
    lane_.board.verified_bytes += piece.size;
  }
  if (!right || bank[0] != 0 ||
      std::memcmp(bank, bank + 1, kBankSize - 1) != 0) {
    Fail("a wrong byte ", right ? "outside" : "in", " the pieces of round ",
         rounds_received_, " on QP ", qpn_);
  }
}

void Connection::CheckAnswer(ibv_wc_opcode opcode) {
  const uint32_t round = rounds_sent_ - 1;
  if (opcode == IBV_WC_RDMA_READ) {
    uint8_t* const at = answers_.data() + kWord;
    if (std::memcmp(at, &lane_.tape[read_.from], read_.size) != 0) {
      Fail("a wrong byte in the Read of round ", round, " on QP ", qpn_);
    }
    std::memset(at, 0, read_.size);
    lane_.board.verified_bytes += read_.size;
    ++lane_.board.reads;
  } else if (opcode == IBV_WC_FETCH_ADD || opcode == IBV_WC_COMP_SWAP) {
    uint64_t found = 0;
    std::memcpy(&found, answers_.data(), kWord);
    if (found != round) {
      Fail("the atomic of round ", round, " on QP ", qpn_, " found ", found);
    }
    ++lane_.board.atomics;
  }
}

void Connection::OnLetter(const Letter& letter) {
  if (letter.kind == Letter::Kind::kBye) {
    heard_bye_ = true;
  } else if (!leaving_) {
    Connect(letter);
  }
}

void Connection::OnCompletion(const ibv_wc& wc) {
  progress_ = Now();
  const bool is_receive = (wc.opcode & IBV_WC_RECV) != 0;
  if (!is_receive && wc.wr_id != completed_++) {
    Fail("request ", wc.wr_id, " of QP ", qpn_, " completed out of turn");
  }
  if (wc.status != IBV_WC_SUCCESS) {
    if (wc.status == IBV_WC_RETRY_EXC_ERR) ++lane_.board.qps_that_gave_up;
    if (failure_ == IBV_WC_SUCCESS) failure_ = wc.status;
    return;
  }
  if (!is_receive) return CheckAnswer(wc.opcode);
  if (wc.opcode == IBV_WC_RECV) ++lane_.board.sends;
  if (wc.wr_id != rounds_received_ || ntohl(wc.imm_data) != rounds_received_) {
    Fail("immediate ", ntohl(wc.imm_data), " of QP ", qpn_,
         " came out of turn");
  }
  if (qp_ != nullptr && qp_->is_verbs() &&
      wc.byte_len != PiecesOf(rounds_received_, !offered_here_).back().size) {
    Fail("round ", rounds_received_, " of QP ", qpn_, " gave a length of ",
         wc.byte_len);
  }
  if (target_mr_ != nullptr) CheckRound();
  ++rounds_received_;
  if (!leaving_) PostReceive(rounds_received_ + 1);
}

void Connection::JudgeFailure(bool peer_gone) const {
  if (!peer_gone && (failure_ != IBV_WC_RETRY_EXC_ERR || patient())) {
    Fail("QP ", qpn_, " failed with status ", failure_, " on a living peer");
  }
}

// In each of the ways that a program can, whatever is in flight.
void Connection::Leave() {
  leaving_ = true;
  Tell(Letter::Kind::kBye);
  switch (lane_.random.Below(5)) {
    case 0:
      qp_->Modify(Change::To(IBV_QPS_RESET));
      [[fallthrough]];
    case 1:
      qp_.reset();
      return;
    case 2:
      qp_->Modify(Change::To(IBV_QPS_ERR));
      return;
    case 3:
      source_mr_.reset();
      return;
    default:
      target_mr_.reset();
      target_.Revoke();
  }
}

bool Connection::Step(Instant now) {
  const Board& board = lane_.board;
  const bool peer_gone = heard_bye_ || !board.IsAlive(peer_);
  if (!leaving_ && failure_ != IBV_WC_SUCCESS) {
    JudgeFailure(peer_gone);
    Leave();
  }
  const bool due = now >= leave_at_ || board.ending ||
                   (board.resting && !lasting()) || peer_gone;
  if (!leaving_ && remote_ && completed_ == posted_ &&
      rounds_received_ >= rounds_sent_ && (now >= next_round_ || due)) {
    PostRound();
    progress_ = now;
    next_round_ = now + 1ms * lane_.random.Below(kLongestPauseMs >>
                                                 lane_.random.Below(4));
  }
  if (!leaving_ && due) {
    if (!board.IsAlive(peer_)) ++lane_.board.qps_that_outlived_a_peer;
    Leave();
  }
  if (leaving_ && (qp_ == nullptr || completed_ == posted_)) return false;
  // An impatient QP must end by itself.
  if (peer_gone && patient()) qp_->Modify(Change::To(IBV_QPS_ERR));
  if (now - progress_ > board.patience) {
    Fail("a hang: QP ", qpn_, " has sent ", rounds_sent_,
         " rounds and received ", rounds_received_, ", with ",
         posted_ - completed_, " requests in flight");
  }
  return true;
}

}  // namespace mrc::test
