// Files for the targets and their seeds.

#ifndef MRC_TESTS_FUZZ_FILES_H_
#define MRC_TESTS_FUZZ_FILES_H_

#include <glob.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

#include "fuzz/target.h"
#include "os/descriptor.h"

namespace mrc::fuzz {

inline Bytes ReadBytes(const std::string& path) {
  FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) std::perror(path.c_str());
  MRC_REQUIRE(file != nullptr);
  Bytes bytes;
  for (int byte = 0; (byte = std::getc(file)) != EOF;) bytes.push_back(byte);
  std::fclose(file);
  return bytes;
}

inline void WriteBytes(const std::string& path, Input bytes) {
  FILE* file = std::fopen(path.c_str(), "we");
  if (file == nullptr) std::perror(path.c_str());
  MRC_REQUIRE(file != nullptr);
  if (!bytes.empty()) std::fwrite(bytes.data(), 1, bytes.size(), file);
  MRC_REQUIRE(std::fclose(file) == 0);
}

// The files that match `pattern`. Requires the top of the tree as the working
// directory.
inline std::vector<Bytes> ReadSources(const std::string& pattern) {
  MRC_REQUIRE(access("tests/fuzz", F_OK) == 0);
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<Bytes> files;
  for (size_t i = 0; i < found.gl_pathc; ++i) {
    files.push_back(ReadBytes(found.gl_pathv[i]));
  }
  globfree(&found);
  return files;
}

// For code that takes a path.
class MemoryFile {
 public:
  explicit MemoryFile(Input bytes) : fd_(memfd_create("fuzz", MFD_CLOEXEC)) {
    MRC_REQUIRE(write(fd_.get(), bytes.data(), bytes.size()) ==
                std::ssize(bytes));
  }

  std::string path() const {
    return "/proc/self/fd/" + std::to_string(fd_.get());
  }

 private:
  Descriptor fd_;
};

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_FILES_H_
