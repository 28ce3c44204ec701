// Recycles objects, so that the data path does not allocate once it is warm.

#ifndef MRC_BASE_POOL_H_
#define MRC_BASE_POOL_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

namespace mrc {

template <typename T>
class Pool {
 public:
  // The object keeps what its last user left in it.
  std::unique_ptr<T> Take() {
    if (free_.empty()) {
      if (made_ == free_.capacity()) free_.reserve(2 * made_ + 1);
      free_.push_back(std::make_unique<T>());
      ++made_;
    }
    std::unique_ptr<T> object = std::move(free_.back());
    free_.pop_back();
    return object;
  }

  // Never allocates, so a destructor may call it.
  void Give(std::unique_ptr<T> object) { free_.push_back(std::move(object)); }

 private:
  size_t made_ = 0;
  std::vector<std::unique_ptr<T>> free_;
};

}  // namespace mrc

#endif  // MRC_BASE_POOL_H_
