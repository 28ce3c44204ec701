#include "api/qp_base.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "device/control_agent.h"

namespace mrc::api {
namespace {

ibv_qp_state ToVerbs(QpState state) {
  switch (state) {
    case QpState::kReset:
      return IBV_QPS_RESET;
    case QpState::kInit:
      return IBV_QPS_INIT;
    case QpState::kConnected:
      return IBV_QPS_RTR;
    case QpState::kSending:
      return IBV_QPS_RTS;
    case QpState::kError:
      break;
  }
  return IBV_QPS_ERR;
}

ibv_event_type ToVerbs(QpEvent event) {
  switch (event) {
    case QpEvent::kInvalidRequest:
      return IBV_EVENT_QP_REQ_ERR;
    case QpEvent::kAccessError:
      return IBV_EVENT_QP_ACCESS_ERR;
    case QpEvent::kLastReceive:
      return IBV_EVENT_QP_LAST_WQE_REACHED;
    case QpEvent::kFatal:
      break;
  }
  return IBV_EVENT_QP_FATAL;
}

absl::Status CheckOwners(const Owner& owner, const QpBase::Setup& setup) {
  if (setup.pd == nullptr || setup.send_cq == nullptr ||
      setup.receive_cq == nullptr) {
    return Error(EINVAL, "pd, send_cq and recv_cq must all be set");
  }
  if (IsForeign(setup.pd) || &Ours(setup.pd)->device() != &owner.device()) {
    return Error(EINVAL, "pd belongs to another device");
  }
  if (setup.send_cq->owner() != &owner || setup.receive_cq->owner() != &owner) {
    return Error(EINVAL, "send_cq or recv_cq belongs to another context");
  }
  return absl::OkStatus();
}

ibv_qp_cap Granted(ibv_qp_cap cap) {
  cap.max_send_wr = std::max(cap.max_send_wr, 1U);
  cap.max_recv_wr = std::max(cap.max_recv_wr, 1U);
  cap.max_send_sge = std::max(cap.max_send_sge, 1U);
  return cap;
}

absl::Status Enter(DeviceQp& qp, ibv_qp_state to,
                   const QpAttributes& attributes) {
  if (to == IBV_QPS_INIT) return qp.Init();
  if (to == IBV_QPS_RTR) {
    return qp.Connect(attributes.ToConnectConfig(),
                      attributes.verbs().ah_attr.grh.sgid_index);
  }
  return qp.StartSending(attributes.ToSendConfig());
}

}  // namespace

absl::Status QpBase::Check(const Owner& owner, const Setup& setup) {
  const ibv_qp_cap& cap = setup.cap;
  absl::Status status = CheckOwners(owner, setup);
  status.Update(CheckRange("max_send_wr", cap.max_send_wr, 0, kMaxQueueDepth));
  status.Update(CheckRange("max_recv_wr", cap.max_recv_wr, 0, kMaxQueueDepth));
  status.Update(CheckRange("max_send_sge", cap.max_send_sge, 0, kMaxSges));
  status.Update(CheckRange("max_recv_sge", cap.max_recv_sge, 0, kMaxSges));
  status.Update(
      CheckRange("max_inline_data", cap.max_inline_data, 0, kMaxInlineSize));
  return status;
}

QpBase::QpBase(Owner& owner, const Setup& setup)
    : owner_(&owner),
      domain_(Ours(setup.pd)),
      send_cq_(setup.send_cq),
      receive_cq_(setup.receive_cq),
      cap_(Granted(setup.cap)),
      signal_all_(setup.signal_all),
      attributes_(owner.device()) {}

QpBase::~QpBase() {
  // First, so that no further event can be raised.
  device_qp_.reset();
  owner_->events().Discard(*this);
  AwaitAcknowledgements();
}

QueueConfig QpBase::queue_config() const {
  return {.domain = domain_->handle,
          .send_depth = cap_.max_send_wr,
          .receive_depth = cap_.max_recv_wr,
          .max_sges = cap_.max_send_sge,
          .max_inline = cap_.max_inline_data};
}

absl::Status QpBase::Open(const std::optional<message::Setup>& service) {
  const QpOutputs outputs{.send_cq = &send_cq_->queue(),
                          .receive_cq = &receive_cq_->queue(),
                          .on_event = [this](QpEvent event) {
                            owner_->Raise(*this, ToVerbs(event));
                          }};
  auto device_qp = owner_->device().CreateQp(queue_config(), outputs, service,
                                             receive_cq_->engine());
  if (!device_qp.ok()) return device_qp.status();
  device_qp_ = *std::move(device_qp);
  return absl::OkStatus();
}

absl::Status QpBase::Modify(QpChange change, bool strict) {
  const std::lock_guard lock(mutex_);
  change.from = ToVerbs(device_qp_->state());
  change.to = (change.verbs_mask & IBV_QP_STATE) != 0 ? change.verbs->qp_state
                                                      : change.from;
  absl::Status status = CheckMasks(change, strict);
  if (!status.ok()) return status;
  if (change.to == IBV_QPS_ERR) {
    device_qp_->Fail();
  } else if (change.to == IBV_QPS_RESET) {
    device_qp_->Reset();
    profiles_.reset();
    Adopt(QpAttributes(owner_->device()));
  } else {
    status = Advance(change);
  }
  return status;
}

absl::Status QpBase::Advance(const QpChange& change) {
  const absl::StatusOr<QpAttributes> next =
      attributes_.With(change, owner_->device());
  if (!next.ok()) return next.status();
  const mrc_qp_hint* hint = next->mrc().qp_hint;
  if (hint != nullptr && hint->owner.get() != owner()) {
    return Error(EINVAL, "qp_hint belongs to another context");
  }
  const auto& ids = next->mrc().profile;
  auto profiles =
      owner_->device().agent().Hold(ids.ev_profile_id, ids.cc_profile_id);
  if (!profiles.ok()) return profiles.status();
  absl::Status status;
  if (change.to != change.from) {
    // The peer's first request may come as the QP connects.
    if (change.to == IBV_QPS_RTR)
      device_qp_->SetAttributes(next->ToMessageAttributes());
    status = Enter(*device_qp_, change.to, *next);
  }
  // Connecting settles which profiles the QP uses.
  if (status.ok() && change.from <= IBV_QPS_INIT)
    profiles_ = *std::move(profiles);
  Adopt(status.ok() ? *next : attributes_);
  return status;
}

void QpBase::Adopt(const QpAttributes& attributes) {
  attributes_ = attributes;
  hint_ = Use(attributes.mrc().qp_hint);
  sends_immediates_ = attributes.mrc().wimm.max_wimm > 0;
  device_qp_->SetAttributes(attributes.ToMessageAttributes());
}

void QpBase::Query(ibv_qp_attr* verbs, mrc_qp_attr* mrc) const {
  const std::lock_guard lock(mutex_);
  if (verbs != nullptr) {
    *verbs = attributes_.verbs();
    verbs->qp_state = verbs->cur_qp_state = ToVerbs(device_qp_->state());
    verbs->cap = cap_;
  }
  if (mrc != nullptr) *mrc = attributes_.mrc();
}

}  // namespace mrc::api
