// A kernel that waits for a flag, and then adds up the data that it announces.
// It is PTX, so that the tests need no nvcc.

#ifndef MRC_TESTS_GPU_SPIN_KERNEL_H_
#define MRC_TESTS_GPU_SPIN_KERNEL_H_

#include <cstdint>

namespace mrc::test {

// Its one argument points to this, in pinned memory.
struct Spin {
  enum State : uint64_t { kQueued, kSpinning, kSawFlag, kGaveUp };

  uint64_t flag;  // The address of a word, which it waits to be other than 0.
  uint64_t data;
  uint64_t words;  // At least 1.
  uint64_t patience_ns;
  uint64_t sum = 0;
  State state = kQueued;
};

inline constexpr char kSpinKernelName[] = "Spin";
inline constexpr char kSpinKernel[] = R"ptx(
.version 6.3
.target sm_75
.address_size 64

.visible .entry Spin(.param .u64 argument)
{
  .reg .pred more;
  .reg .u64 spin, flag, data, words, deadline, now, word, sum, state;

  ld.param.u64 spin, [argument];
  ld.u64 flag, [spin];
  ld.u64 data, [spin+8];
  ld.u64 words, [spin+16];
  ld.u64 deadline, [spin+24];
  mov.u64 now, %globaltimer;
  add.u64 deadline, deadline, now;
  mov.u64 state, 1;
  st.release.sys.u64 [spin+40], state;
  fence.sc.sys;

  mov.u64 state, 3;
WAIT:
  mov.u64 now, %globaltimer;
  setp.gt.u64 more, now, deadline;
  @more bra END;
  ld.acquire.sys.u64 word, [flag];
  setp.eq.u64 more, word, 0;
  @more bra WAIT;

  mov.u64 sum, 0;
ADD:
  ld.relaxed.sys.u64 word, [data];
  add.u64 sum, sum, word;
  add.u64 data, data, 8;
  sub.u64 words, words, 1;
  setp.ne.u64 more, words, 0;
  @more bra ADD;
  st.u64 [spin+32], sum;
  mov.u64 state, 2;
END:
  st.release.sys.u64 [spin+40], state;
  ret;
}
)ptx";

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_SPIN_KERNEL_H_
