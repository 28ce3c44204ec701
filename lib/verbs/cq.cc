#include "verbs/cq.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "api/entry_point.h"
#include "api/forward.h"

namespace mrc::verbs {
namespace {

using api::ErrnoOnFailure;
using api::IsForeign;
using api::NullOnFailure;

// NICs grant more than is asked, and programs come to rely on it. `ib_send_lat
// -e` asks for one entry, and needs two once a reply has overtaken an ACK.
constexpr int kLeastCqEntries = 16;

int PollCq(ibv_cq* cq, int most, ibv_wc* wc) {
  return api::ValueOr(-1, "ibv_poll_cq", {{"cq", Ours(cq)}},
                      [&] { return Ours(cq)->Poll(most, wc); });
}

int RequestNotification(ibv_cq* cq, int solicited_only) {
  return ErrnoOnFailure("ibv_req_notify_cq", {{"cq", Ours(cq)}}, [&] {
    Ours(cq)->Arm(solicited_only != 0);
    return absl::OkStatus();
  });
}

int NextPoll(ibv_cq_ex* cq) {
  ibv_wc& current = Ours(cq)->current;
  const int count = PollCq(ibv_cq_ex_to_cq(cq), 1, &current);
  if (count != 1) return count == 0 ? ENOENT : errno;
  cq->wr_id = current.wr_id;
  cq->status = current.status;
  return 0;
}

int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
  if (attr != nullptr && attr->comp_mask != 0) return EINVAL;
  Ours(cq)->polling.lock();
  const int error = NextPoll(cq);
  if (error != 0) Ours(cq)->polling.unlock();
  return error;
}

void EndPoll(ibv_cq_ex* cq) { Ours(cq)->polling.unlock(); }

template <auto kField, typename Result>
void SetReader(Result (*&reader)(ibv_cq_ex*)) {
  reader = [](ibv_cq_ex* cq) -> Result { return Ours(cq)->current.*kField; };
}

absl::StatusOr<VerbsCq*> Create(api::VerbsContext& owner, int64_t entries,
                                void* user_context, ibv_comp_channel* channel,
                                int64_t vector) {
  if (IsForeign(channel)) {
    return Error(EINVAL, "channel belongs to another device");
  }
  absl::Status status = VerbsCq::Check(owner, entries, Ours(channel), vector);
  if (!status.ok()) return status;
  return new VerbsCq(owner,
                     std::max(static_cast<int>(entries), kLeastCqEntries),
                     user_context, Ours(channel), static_cast<int>(vector));
}

absl::StatusOr<VerbsCq*> CreateExtended(api::VerbsContext& owner,
                                        const ibv_cq_init_attr_ex& attr) {
  if ((attr.wc_flags & ~uint64_t{IBV_WC_STANDARD_FLAGS}) != 0) {
    return Error(EOPNOTSUPP,
                 "completions have only the fields of IBV_WC_STANDARD_FLAGS, "
                 "and so no timestamps");
  }
  if ((attr.comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ||
      (attr.comp_mask != 0 &&
       (attr.flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0)) {
    return Error(EOPNOTSUPP,
                 "the only option is IBV_CREATE_CQ_ATTR_SINGLE_THREADED");
  }
  return Create(owner, attr.cqe, attr.cq_context, attr.channel,
                attr.comp_vector);
}

ibv_cq_ex* CreateCqEx(ibv_context* context, ibv_cq_init_attr_ex* attr) {
  return NullOnFailure<VerbsCq>(
      "ibv_create_cq_ex", {{"context", Ours(context)}, {"cq_attr", attr}},
      [&] { return CreateExtended(*Ours(context), *attr); });
}

}  // namespace

Channel::Channel(api::VerbsContext& owner,
                 std::unique_ptr<api::EventQueue> events)
    : ibv_comp_channel{&owner.context, events->fd(), 0},
      ChannelBase(owner, std::move(events)) {
  owner.AtClose(this, [this] { delete this; });
}

Channel::~Channel() { Ours(context)->CancelAtClose(this); }

VerbsCq::VerbsCq(api::VerbsContext& owner, int entries, void* user_context,
                 Channel* events, int vector)
    : ibv_cq_ex{}, CqBase(owner, entries, events, vector) {
  context = &owner.context;
  channel = events;
  cq_context = user_context;
  cqe = entries;
  start_poll = StartPoll;
  next_poll = NextPoll;
  end_poll = EndPoll;
  SetReader<&ibv_wc::opcode>(read_opcode);
  SetReader<&ibv_wc::vendor_err>(read_vendor_err);
  SetReader<&ibv_wc::byte_len>(read_byte_len);
  SetReader<&ibv_wc::imm_data>(read_imm_data);
  SetReader<&ibv_wc::qp_num>(read_qp_num);
  SetReader<&ibv_wc::src_qp>(read_src_qp);
  SetReader<&ibv_wc::wc_flags>(read_wc_flags);
  SetReader<&ibv_wc::slid>(read_slid);
  SetReader<&ibv_wc::sl>(read_sl);
  SetReader<&ibv_wc::dlid_path_bits>(read_dlid_path_bits);
  owner.AtClose(this, [this] {
    Acknowledge(UINT64_MAX);
    delete this;
  });
}

VerbsCq::~VerbsCq() { Ours(context)->CancelAtClose(this); }

void AddCqOperations(verbs_context& table) {
  table.context.ops.poll_cq = PollCq;
  table.context.ops.req_notify_cq = RequestNotification;
  table.create_cq_ex = CreateCqEx;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  if (IsForeign(context)) return MRC_REAL(ibv_create_comp_channel)(context);
  return NullOnFailure<Channel>(__func__, {{"context", Ours(context)}},
                                [&]() -> absl::StatusOr<Channel*> {
                                  auto events = api::EventQueue::Create();
                                  if (!events.ok()) return events.status();
                                  return new Channel(*Ours(context),
                                                     *std::move(events));
                                });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  if (IsForeign(channel)) return MRC_REAL(ibv_destroy_comp_channel)(channel);
  return ErrnoOnFailure(__func__, {},
                        [&] { return api::Destroy(Ours(channel), "CQs"); });
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context,
                      ibv_comp_channel* channel, int comp_vector) {
  if (IsForeign(context)) {
    return MRC_REAL(ibv_create_cq)(context, cqe, cq_context, channel,
                                   comp_vector);
  }
  return ibv_cq_ex_to_cq(
      NullOnFailure<VerbsCq>(__func__, {{"context", Ours(context)}}, [&] {
        return Create(*Ours(context), cqe, cq_context, channel, comp_vector);
      }));
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  if (IsForeign(cq)) return MRC_REAL(ibv_resize_cq)(cq, cqe);
  return ErrnoOnFailure(__func__, {{"cq", Ours(cq)}}, [&] {
    absl::Status status = VerbsCq::Check(*Ours(cq->context), cqe, nullptr, 0);
    if (!status.ok()) return status;
    const int entries = std::max(cqe, kLeastCqEntries);
    CompletionQueue& queue = Ours(cq)->queue();
    if (std::cmp_greater(queue.size(), cqe) || !queue.Resize(entries))
      return Error(EINVAL, "the CQ holds more than ", cqe,
                   " completions; poll first");
    cq->cqe = entries;
    return status;
  });
}

int ibv_destroy_cq(ibv_cq* cq) {
  if (IsForeign(cq)) return MRC_REAL(ibv_destroy_cq)(cq);
  return ErrnoOnFailure(__func__, {},
                        [&] { return api::Destroy(Ours(cq), "QPs"); });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq,
                     void** cq_context) {
  if (IsForeign(channel)) {
    return MRC_REAL(ibv_get_cq_event)(channel, cq, cq_context);
  }
  return api::MinusOneOnFailure(
      __func__, {{"channel", Ours(channel)}, {"cq", cq}}, [&] {
        const absl::StatusOr<api::Event> event = Ours(channel)->events().Take();
        if (!event.ok()) return event.status();
        VerbsCq* source = static_cast<VerbsCq*>(event->source);
        *cq = ibv_cq_ex_to_cq(source);
        if (cq_context != nullptr) *cq_context = source->cq_context;
        return absl::OkStatus();
      });
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  if (IsForeign(cq)) return MRC_REAL(ibv_ack_cq_events)(cq, nevents);
  ErrnoOnFailure(__func__, {{"cq", Ours(cq)}}, [&] {
    Ours(cq)->Acknowledge(nevents);
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace mrc::verbs
