// Shows ThreadSanitizer the order that a ring gives. It goes by addresses, and
// the two ends map a ring at different ones. In other builds this is nothing.

#ifndef MRC_LINK_LOCAL_RING_WITNESS_H_
#define MRC_LINK_LOCAL_RING_WITNESS_H_

#include <sys/stat.h>

#include <array>
#include <atomic>

#include "os/descriptor.h"

namespace mrc {

class RingWitness {
 public:
#ifdef __SANITIZE_THREAD__
  explicit RingWitness(const Descriptor& file) {
    static std::array<std::atomic<unsigned>, 1024> words;
    struct stat status {};
    fstat(file.get(), &status);
    word_ = &words[status.st_ino % words.size()];
  }
  void BeforeRelease() const { word_->fetch_add(1, std::memory_order_release); }
  void AfterAcquire() const { word_->load(std::memory_order_acquire); }

 private:
  std::atomic<unsigned>* word_;
#else
  explicit RingWitness(const Descriptor& /*file*/) {}
  void BeforeRelease() const {}
  void AfterAcquire() const {}
#endif
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_RING_WITNESS_H_
