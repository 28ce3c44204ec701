// One end of an RC connection, made with nothing but verbs.

#ifndef MRC_TESTS_VERBS_VERBS_END_H_
#define MRC_TESTS_VERBS_VERBS_END_H_

#include "api/rig.h"

namespace mrc::test {

// A request of any kind.
struct Work : Write {
  Work(ibv_wr_opcode kind, const ibv_sge& source, const Address& target,
       uint64_t id)
      : Write(source, target, id) {
    opcode = kind;
  }
};

// A QP in RESET, its CQ and channel, and a registered buffer.
struct VerbsEnd {
  static constexpr uint32_t kDepth = 16;

  explicit VerbsEnd(const Host& host, int cq_entries = 256,
                    size_t size = 1 << 20);

  ibv_qp_init_attr InitAttr() const;
  Address address() const;
  ibv_qp_attr Query() const;
  int MoveTo(ibv_qp_state state) const;
  // With the masks that RC prescribes. Gives up after 8 x 4.096 us x 2^timeout.
  void Connect(const Address& to, uint8_t rnr_retry = 7, uint8_t timeout = 20);

  ibv_sge Slice(uint32_t length) const;
  // Signalled, from the start of this buffer to the start of the peer's.
  Work Request(ibv_wr_opcode opcode, uint32_t size, uint32_t id = 0) const;
  // The immediate is the id.
  int Post(const ibv_send_wr& wr) const;
  int Receive(uint64_t id, std::vector<ibv_sge> buffers = {}) const;
  // Waits for a completion.
  ibv_wc Next() const;

  const Host& host;
  Pages memory;
  Owned<ibv_mr> mr;
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> cq;
  Owned<ibv_qp> qp;
  Address peer{};
};

void Connect(VerbsEnd& a, VerbsEnd& b);

class VerbsPairTest : public ApiTest {
 protected:
  VerbsPairTest() { Connect(a_, b_); }

  Host host_a_{"mrc0"};
  Host host_b_{"mrc1"};
  VerbsEnd a_{host_a_};
  VerbsEnd b_{host_b_};
};

}  // namespace mrc::test

#endif  // MRC_TESTS_VERBS_VERBS_END_H_
