#include "run/preloadable.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace mrc {
namespace {

std::string FindInPath(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  const char* path = std::getenv("PATH");
  std::istringstream folders(
      std::string(path != nullptr ? path : "/bin:/usr/bin") + ":");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::filesystem::path file = std::filesystem::path(folder) / program;
    std::error_code error;
    if (is_regular_file(file, error) && access(file.c_str(), X_OK) == 0)
      return file;
  }
  return "";
}

bool IsScript(const std::string& file) {
  return std::ifstream(file).get() == '#';
}

// Whether it is a program of our word size that names no loader.
bool IsStatic(const std::string& file) {
  // The loader itself can be run, and does preload.
  if (std::filesystem::path(file).filename().string().starts_with("ld-"))
    return false;
  std::ifstream stream(file, std::ios::binary);
  const auto read = [&](auto& part) {
    return stream.read(reinterpret_cast<char*>(&part), sizeof part).good();
  };
  ElfW(Ehdr) header{};
  ElfW(Phdr) segment{};
  if (!read(header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phentsize != sizeof segment) {
    return false;
  }
  stream.seekg(static_cast<std::streamoff>(header.e_phoff));
  for (int i = 0; i < header.e_phnum; ++i) {
    if (!read(segment) || segment.p_type == PT_INTERP) return false;
  }
  return true;
}

bool GainsPrivilege(const std::string& file, const struct stat& status) {
  struct statvfs mount {};
  if (IsScript(file) || statvfs(file.c_str(), &mount) != 0 ||
      (mount.f_flag & ST_NOSUID) != 0) {
    return false;
  }
  constexpr mode_t kSetGid = S_ISGID | S_IXGRP;
  return ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
         ((status.st_mode & kSetGid) == kSetGid && status.st_gid != getgid()) ||
         (getuid() != 0 &&
          getxattr(file.c_str(), "security.capability", nullptr, 0) > 0);
}

}  // namespace

std::optional<std::string> WhyNotPreloadable(const std::string& program) {
  const std::string file = FindInPath(program);
  struct stat status {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  const std::string remedy =
      ". If it only starts the verbs program, put it before mrc_run";
  if (IsStatic(file)) {
    return file +
           " is linked statically, so it would not see libmrc; link it "
           "dynamically" +
           remedy;
  }
  if (GainsPrivilege(file, status)) {
    return file +
           " is setuid, setgid or has capabilities, so it would not see "
           "libmrc; run a copy of it, or link it with `pkg-config --libs mrc`" +
           remedy;
  }
  return std::nullopt;
}

}  // namespace mrc
