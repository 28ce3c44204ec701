// Room for a batch on the stack, at no cost until it is used.

#ifndef MRC_BASE_UNINITIALIZED_H_
#define MRC_BASE_UNINITIALIZED_H_

#include <cstddef>
#include <span>
#include <type_traits>

namespace mrc {

// Each element must be assigned whole before it is read.
template <typename T, size_t Size>
class Uninitialized {
  static_assert(std::is_aggregate_v<T> && std::is_trivially_copyable_v<T>);

 public:
  std::span<T, Size> span() {
    return std::span<T, Size>(reinterpret_cast<T*>(bytes_), Size);
  }

 private:
  alignas(T) std::byte bytes_[Size * sizeof(T)];
};

}  // namespace mrc

#endif  // MRC_BASE_UNINITIALIZED_H_
