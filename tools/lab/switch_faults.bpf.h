// Decides what a fault does to a frame, as fabric::FaultInjector does for the
// emulated fabric.

#ifndef MRC_LAB_SWITCH_FAULTS_BPF_H_
#define MRC_LAB_SWITCH_FAULTS_BPF_H_

#include "switch_maps.bpf.h"

// A fault acts at one switch of a frame's path. That is the one that feeds a
// link between switches, and the first if the target is a plane or `all`.
static __always_inline bool ActsHere(const struct SwitchFault* fault,
                                     const struct Hop* hop) {
  const struct SwitchPort* in = &hop->in;
  const struct SwitchPort* out = &hop->out;
  if (fault->plane != kNone && fault->plane != in->plane) return false;
  if (fault->host != kNone) {
    return in->t0 == fault->host &&
           (in->faces == kFacesHost || out->faces == kFacesHost);
  }
  if (fault->t0 != kNone && fault->t1 != kNone) {
    return out->t0 == fault->t0 && out->t1 == fault->t1;
  }
  if (fault->t0 != kNone) return in->faces != kFacesT0 && in->t0 == fault->t0;
  if (fault->t1 != kNone) return in->faces == kFacesT0 && in->t1 == fault->t1;
  return in->faces == kFacesHost;
}

// A T0 or a link has a queue for each direction, and any other target has one
// for each sender.
static __always_inline __u32 QueueOf(const struct SwitchFault* fault,
                                     const struct Hop* hop) {
  if (fault->t0 == kNone && fault->host == kNone) return hop->in.t0;
  return hop->in.faces == kFacesHost;
}

static __always_inline bool IsTrimmable(const struct Hop* hop) {
  return hop->dscp == hop->settings.trimmable ||
         hop->dscp == hop->settings.retransmit;
}

static __always_inline void Enqueue(__u32 slot, const struct SwitchFault* fault,
                                    struct Hop* hop) {
  // Control packets and trimmed packets have priority, and are too small to
  // count.
  if (hop->trim || hop->dscp == hop->settings.control ||
      hop->dscp == hop->settings.trimmed) {
    return;
  }
  const __u32 key = slot * kMaxHosts + QueueOf(fault, hop);
  struct Queue* queue = bpf_map_lookup_elem(&queues, &key);
  if (!queue) return;

  const __u64 now = bpf_ktime_get_ns();
  const __u64 sending = hop->size * fault->ps_per_byte / 1000;
  bpf_spin_lock(&queue->lock);
  const __u64 wait = queue->drains_ns > now ? queue->drains_ns - now : 0;
  const bool full = wait >= fault->full_ns;
  if (!full) queue->drains_ns = now + wait + sending;
  bpf_spin_unlock(&queue->lock);

  if (full) {
    hop->trim = IsTrimmable(hop);
    hop->drop |= !hop->trim;
    return;
  }
  const __u64 ramp = fault->mark_all_ns - fault->mark_from_ns;
  const __u64 point = ramp * (__u16)bpf_get_prandom_u32() >> 16;
  hop->mark |= wait > fault->mark_from_ns + point;
  hop->delay_ns += wait + sending;
}

// Not static, so that the verifier checks it once and not for each slot.
__attribute__((noinline)) int ApplyFault(__u32 slot, struct Hop* hop) {
  const struct SwitchFault* fault = bpf_map_lookup_elem(&faults, &slot);
  if (!hop || !fault || hop->drop || !ActsHere(fault, hop)) return 0;
  const bool strikes = bpf_get_prandom_u32() < fault->chance;
  switch (fault->action) {
    case kActionDrop:
      hop->drop = strikes;
      break;
    case kActionCorrupt:
      hop->corrupt |= strikes;
      break;
    case kActionDuplicate:
      hop->duplicate |= strikes;
      break;
    case kActionTrim:
      hop->trim |= strikes && IsTrimmable(hop);
      break;
    case kActionMark:
      hop->mark |= strikes;
      break;
    case kActionDelay:
      hop->delay_ns += fault->delay_ns;
      break;
    case kActionLimitRate:
      Enqueue(slot, fault, hop);
      break;
    case kActionLimitSize:
      hop->drop = !hop->trim && hop->size - ETH_HLEN > fault->mtu;
      break;
  }
  return 0;
}

#endif  // MRC_LAB_SWITCH_FAULTS_BPF_H_
