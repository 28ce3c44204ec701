// A queue pair, as both mrc.h and verbs have it. Its posts are in qp_post.cc.

#ifndef MRC_API_QP_BASE_H_
#define MRC_API_QP_BASE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <span>

#include "api/cq_base.h"
#include "api/qp_attributes.h"
#include "api/verbs_objects.h"

// Here and not in objects.h, since a QP keeps its hint in use.
struct mrc_qp_hint final : mrc::api::Handle {
  mrc_qp_hint(mrc::api::Owner& owner, const mrc_qp_hint_attr& attr)
      : owner(&owner), attr(attr) {}

  const mrc::api::Use<mrc::api::Owner> owner;
  std::mutex mutex;
  mrc_qp_hint_attr attr;
};

namespace mrc::api {

class QpBase : public Handle, public EventSource {
 public:
  struct Setup {
    ibv_pd* pd;
    CqBase* send_cq;
    CqBase* receive_cq;
    ibv_qp_cap cap;
    bool signal_all;
  };

  // Whether the constructor may be given these.
  static absl::Status Check(const Owner& owner, const Setup& setup);
  QpBase(Owner& owner, const Setup& setup);

  // The queues that the program is granted.
  const ibv_qp_cap& cap() const { return cap_; }
  QueueConfig queue_config() const;
  // Completes the construction. A verbs QP has a service.
  absl::Status Open(const std::optional<message::Setup>& service = {});

  const Owner* owner() const { return owner_.get(); }
  DeviceQp& device_qp() const { return *device_qp_; }

  // Fills in the states of `change`. `strict` is as for CheckMasks.
  absl::Status Modify(QpChange change, bool strict);
  // Either may be null.
  void Query(ibv_qp_attr* verbs, mrc_qp_attr* mrc) const;

  // These take only what mrc.h has. Each leaves `next` at the first request
  // that was not taken.
  absl::Status Post(ibv_send_wr*& next) const;
  absl::Status Post(ibv_recv_wr*& next) const;
  absl::Status Refusal(PostResult result) const;

 protected:
  ~QpBase();

  // Fills in all but the operation, as for a Write.
  absl::Status Convert(const ibv_send_wr& wr, SendRequest& request) const;
  // For a class that holds something which the QP uses.
  void Close() { device_qp_.reset(); }

 private:
  absl::Status Advance(const QpChange& change);
  void Adopt(const QpAttributes& attributes);

  const Use<Owner> owner_;
  const Use<ProtectionDomain> domain_;
  const Use<CqBase> send_cq_;
  const Use<CqBase> receive_cq_;
  const ibv_qp_cap cap_;
  const bool signal_all_;

  std::unique_ptr<DeviceQp> device_qp_;
  // Whether max_wimm is above 0, for posts, which do not take the mutex.
  std::atomic<bool> sends_immediates_ = true;

  mutable std::mutex mutex_;  // For what follows, and for changes of state.
  QpAttributes attributes_;
  Use<mrc_qp_hint> hint_;
  std::shared_ptr<void> profiles_;  // A ControlAgent::ProfileHold.
};

}  // namespace mrc::api

#endif  // MRC_API_QP_BASE_H_
