// Owners of file descriptors and of shared mappings.

#ifndef MRC_OS_DESCRIPTOR_H_
#define MRC_OS_DESCRIPTOR_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <memory>
#include <utility>

namespace mrc {

class Descriptor {
 public:
  Descriptor() = default;
  // Takes a system call's result, which may be -1.
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

template <typename Layout>
struct Unmap {
  void operator()(Layout* memory) const { munmap(memory, sizeof(Layout)); }
};

template <typename Layout>
using Mapping = std::unique_ptr<Layout, Unmap<Layout>>;

// Maps a file that holds a Layout, with no page faults left for later. Null,
// with errno set, on failure.
template <typename Layout>
Mapping<Layout> MapShared(const Descriptor& file) {
  void* memory = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_POPULATE, file.get(), 0);
  return Mapping<Layout>(memory == MAP_FAILED ? nullptr
                                              : static_cast<Layout*>(memory));
}

}  // namespace mrc

#endif  // MRC_OS_DESCRIPTOR_H_
