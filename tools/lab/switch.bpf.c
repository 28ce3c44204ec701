// Every switch of the lab: a tc program on the ingress of each port. It does to
// real frames what lib/fabric/forwarding.cc does to emulated ones.

#include <linux/in.h>
#include <linux/pkt_cls.h>

#include "switch_faults.bpf.h"

enum {
  kIpv4Size = 20,
  kIpv6Size = sizeof(struct ipv6hdr),
  kAfterIpv6 = ETH_HLEN + kIpv6Size,
  // What a trimmed frame keeps after its inner IP header: UDP, the BTH, and
  // room for a TSETH.
  kTrimmedSize = 8 + 12 + 8,
  kEcnBits = 3,
};

// Ethernet, and the outer IPv6 header.
struct Headers {
  __u8 macs[12];
  __be16 ether_type;
  __be16 version_and_class;
  __be16 flow_label_low;
  __be16 payload_size;
  __u8 next_header;
  __u8 hop_limit;
  __be16 source[8];
  // F3216.
  __be16 locator[2];
  __be16 usids[6];
};

struct Srh {
  __u8 next_header;
  __u8 extra_words;
  __u8 type;
  __u8 segments_left;
};

static __always_inline __u8 TrafficClass(const struct Headers* headers) {
  return bpf_ntohs(headers->version_and_class) >> 4;
}

static __always_inline void SetTrafficClass(struct Headers* headers,
                                            __u8 value) {
  headers->version_and_class =
      bpf_htons((bpf_ntohs(headers->version_and_class) & 0xF00F) | value << 4);
}

static __always_inline bool LoadSrh(struct __sk_buff* frame,
                                    const struct Headers* headers,
                                    struct Srh* srh) {
  return headers->next_header == IPPROTO_ROUTING &&
         bpf_skb_load_bytes(frame, kAfterIpv6, srh, sizeof *srh) == 0 &&
         srh->type == IPV6_SRCRT_TYPE_4;
}

// Drops the active uSID, and moves on to the SRH's next segment after the last.
static __always_inline void Shift(struct __sk_buff* frame,
                                  struct Headers* headers) {
  for (int i = 0; i < 5; ++i) headers->usids[i] = headers->usids[i + 1];
  headers->usids[5] = 0;

  struct Srh srh;
  if (headers->usids[0] != 0 || !LoadSrh(frame, headers, &srh) ||
      srh.segments_left == 0) {
    return;
  }
  --srh.segments_left;
  bpf_skb_load_bytes(frame, kAfterIpv6 + 8 + 16 * srh.segments_left + 4,
                     headers->usids, sizeof headers->usids);
  bpf_skb_store_bytes(frame, kAfterIpv6, &srh, sizeof srh, 0);
}

static __always_inline bool FindPort(__u32 index, struct SwitchPort* port) {
  const struct SwitchPort* found = bpf_map_lookup_elem(&ports, &index);
  if (!found || found->faces == kNoPort) return false;
  *port = *found;
  return true;
}

// Rewrites the headers for the next link, and returns its port or else 0.
static __always_inline __u32 Route(struct __sk_buff* frame,
                                   struct Headers* headers, struct Hop* hop) {
  const __u32 locator = (__u32)bpf_ntohs(headers->locator[0]) << 16 |
                        bpf_ntohs(headers->locator[1]);
  if (headers->ether_type != bpf_htons(ETH_P_IPV6) ||
      locator != hop->settings.locator || headers->hop_limit <= 1 ||
      !FindPort(frame->ifindex, &hop->in) ||
      bpf_ntohs(headers->usids[0]) != hop->in.own_usid) {
    return 0;
  }
  Shift(frame, headers);
  const struct RouteKey key = {hop->in.own_usid, bpf_ntohs(headers->usids[0])};
  const __u32* port = bpf_map_lookup_elem(&routes, &key);
  if (!port || !FindPort(*port, &hop->out)) return 0;

  if (hop->out.faces == kFacesHost) Shift(frame, headers);
  --headers->hop_limit;
  __builtin_memcpy(headers->macs, hop->out.macs, sizeof headers->macs);
  return *port;
}

static __always_inline void Trim(struct __sk_buff* frame,
                                 struct Headers* headers,
                                 const struct Hop* hop) {
  __u32 size = kAfterIpv6 + kTrimmedSize;
  __u8 inner = headers->next_header;
  struct Srh srh;
  if (LoadSrh(frame, headers, &srh)) {
    size += 8 + 8 * srh.extra_words;
    inner = srh.next_header;
  }
  size += inner == IPPROTO_IPIP ? kIpv4Size : kIpv6Size;
  if (size > frame->len || bpf_skb_change_tail(frame, size, 0) != 0) return;

  const __u8 dscp = hop->out.faces == kFacesHost
                        ? hop->settings.trimmed_last_hop
                        : hop->settings.trimmed;
  SetTrafficClass(headers, dscp << 2 | (TrafficClass(headers) & kEcnBits));
  headers->payload_size = bpf_htons(size - kAfterIpv6);
  Count(kCountTrimmed);
}

static __always_inline void Mark(struct Headers* headers) {
  if ((TrafficClass(headers) & kEcnBits) == 0) return;
  SetTrafficClass(headers, TrafficClass(headers) | kEcnBits);
  Count(kCountMarked);
}

static __always_inline void FlipBit(struct __sk_buff* frame) {
  const __u32 random = bpf_get_prandom_u32();
  const __u32 offset = ETH_HLEN + (random >> 3) % (frame->len - ETH_HLEN);
  __u8 byte;
  if (bpf_skb_load_bytes(frame, offset, &byte, 1) != 0) return;
  byte ^= 1 << (random & 7);
  if (bpf_skb_store_bytes(frame, offset, &byte, 1, 0) == 0) {
    Count(kCountCorrupted);
  }
}

// Gives a copy to the delay line: not every kernel has a qdisc that can wait.
static __always_inline void Hold(struct __sk_buff* frame, __u32 port,
                                 __u64 delay_ns) {
  struct HeldFrame* held = bpf_ringbuf_reserve(&held_frames, sizeof *held, 0);
  if (!held) {
    Count(kCountOverflowed);
    return;
  }
  __u64 size = frame->len;
  // Makes the compiler pass the register whose bounds the verifier has seen.
  asm volatile("" : "+r"(size));
  if (size < ETH_HLEN || size > sizeof held->bytes ||
      bpf_skb_load_bytes(frame, 0, held->bytes, size) != 0) {
    bpf_ringbuf_discard(held, 0);
    Count(kCountOverflowed);
    return;
  }
  held->due_ns = bpf_ktime_get_ns() + delay_ns;
  held->port = port;
  held->size = size;
  bpf_ringbuf_submit(held, 0);
  Count(kCountDelayed);
}

// bpf_redirect_peer would skip the sending end of the veth, so that taking that
// end down would not stop frames, and tcpdump there would not see them.
static __always_inline int Send(struct __sk_buff* frame, __u32 port,
                                const struct Hop* hop) {
  if (hop->duplicate) Count(kCountDuplicated);
  if (hop->delay_ns != 0) {
    Hold(frame, port, hop->delay_ns);
    if (hop->duplicate) Hold(frame, port, hop->delay_ns);
    return TC_ACT_STOLEN;
  }
  if (hop->duplicate) bpf_clone_redirect(frame, port, 0);
  return bpf_redirect(port, 0);
}

static __always_inline int Drop(__u32 counter) {
  Count(counter);
  return TC_ACT_SHOT;
}

SEC("tc")
int mrc_lab_switch(struct __sk_buff* frame) {
  const __u32 only = 0;
  const struct SwitchSettings* current = bpf_map_lookup_elem(&settings, &only);
  struct Headers headers;
  if (!current || bpf_skb_load_bytes(frame, 0, &headers, sizeof headers) != 0) {
    return Drop(kCountUnroutable);
  }
  struct Hop hop;
  __builtin_memset(&hop, 0, sizeof hop);
  hop.settings = *current;
  hop.size = frame->len;
  hop.dscp = TrafficClass(&headers) >> 2;
  const __u32 port = Route(frame, &headers, &hop);
  if (port == 0) return Drop(kCountUnroutable);

  __u64 active = hop.settings.active_faults;
  for (__u32 slot = 0; slot < kMaxFaults && active != 0; ++slot, active >>= 1) {
    if (active & 1) ApplyFault(slot, &hop);
  }
  if (hop.drop) return Drop(kCountDropped);
  if (hop.trim) Trim(frame, &headers, &hop);
  if (hop.mark) Mark(&headers);
  if (bpf_skb_store_bytes(frame, 0, &headers, sizeof headers, 0) != 0) {
    return Drop(kCountOverflowed);
  }
  if (hop.corrupt) FlipBit(frame);
  return Send(frame, port, &hop);
}

const char kLicense[] SEC("license") = "Apache-2.0";
