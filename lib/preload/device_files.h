// Our devices' entries under /sys/class/infiniband and /dev/infiniband. They
// are ordinary files, in the runtime folder.

#ifndef MRC_PRELOAD_DEVICE_FILES_H_
#define MRC_PRELOAD_DEVICE_FILES_H_

namespace mrc::preload {

// A path as the program gave it, or the one that stands for it.
class Redirected {
 public:
  // Leaves errno as it is, and allocates only for a path in those two folders.
  explicit Redirected(const char* path);
  Redirected(const Redirected&) = delete;
  Redirected& operator=(const Redirected&) = delete;
  ~Redirected();

  const char* get() const { return own_ != nullptr ? own_ : given_; }

 private:
  const char* const given_;
  char* own_ = nullptr;
};

}  // namespace mrc::preload

#endif  // MRC_PRELOAD_DEVICE_FILES_H_
