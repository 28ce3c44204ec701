// A queue whose slots keep their storage, so that it soon stops allocating.

#ifndef MRC_BASE_FIFO_H_
#define MRC_BASE_FIFO_H_

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <utility>
#include <vector>

namespace mrc {

template <typename T>
class Fifo {
 public:
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T& operator[](size_t index) {
    assert(index < size_);
    return slots_[(head_ + index) & mask_];
  }
  T& front() { return (*this)[0]; }

  // The slot holds whatever was last in it.
  T& Push() {
    if (size_ == slots_.size()) Grow();
    return (*this)[size_++];
  }
  T& PushFront() {
    if (size_ == slots_.size()) Grow();
    --head_;
    ++size_;
    return front();
  }
  void Pop() {
    assert(!empty());
    ++head_;
    --size_;
  }

 private:
  [[gnu::noinline]] void Grow() {
    std::vector<T> slots(std::max<size_t>(2 * size_, 2));
    for (size_t i = 0; i < size_; ++i) slots[i] = std::move((*this)[i]);
    slots_ = std::move(slots);
    mask_ = slots_.size() - 1;
    head_ = 0;
  }

  std::vector<T> slots_;
  size_t mask_ = 0;
  size_t head_ = 0;
  size_t size_ = 0;
};

}  // namespace mrc

#endif  // MRC_BASE_FIFO_H_
