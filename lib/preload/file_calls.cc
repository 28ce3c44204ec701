// The C library's calls by which programs look at a device's files.

#include <fcntl.h>

#include <cstdarg>

#include "preload/device_files.h"
#include "verbs/next.h"

namespace mrc::preload {

// `path` is one of the parameters. The names are given to the assembler, as the
// headers rename and wrap these functions. An argument that is only passed on
// needs no true type.
#define MRC_REDIRECT(Result, name, parameters, ...)           \
  extern "C" Result Redirect_##name parameters asm(#name);    \
  extern "C" Result Redirect_##name parameters {              \
    const Redirected redirected(path);                        \
    path = redirected.get();                                  \
    return verbs::Next<&Redirect_##name>(#name)(__VA_ARGS__); \
  }

// The mode is there only if a file may be created.
#define MRC_REDIRECT_OPEN(name, parameters, ...)                           \
  extern "C" int Redirect_##name parameters asm(#name);                    \
  extern "C" int Redirect_##name parameters {                              \
    va_list more;                                                          \
    va_start(more, flags);                                                 \
    const mode_t mode =                                                    \
        (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE         \
            ? va_arg(more, mode_t)                                         \
            : 0;                                                           \
    va_end(more);                                                          \
    const Redirected redirected(path);                                     \
    path = redirected.get();                                               \
    return verbs::Next<&Redirect_##name>(#name)(__VA_ARGS__, flags, mode); \
  }

using Path = const char*;

// clang-format off
// NOLINTBEGIN(cert-dcl50-cpp,bugprone-reserved-identifier,readability-identifier-naming)
MRC_REDIRECT_OPEN(open, (Path path, int flags, ...), path)
MRC_REDIRECT_OPEN(open64, (Path path, int flags, ...), path)
MRC_REDIRECT_OPEN(openat, (int at, Path path, int flags, ...), at, path)
MRC_REDIRECT_OPEN(openat64, (int at, Path path, int flags, ...), at, path)
MRC_REDIRECT(int, __open_2, (Path path, int flags), path, flags)
MRC_REDIRECT(int, __open64_2, (Path path, int flags), path, flags)
MRC_REDIRECT(int, access, (Path path, int flags), path, flags)
MRC_REDIRECT(int, euidaccess, (Path path, int flags), path, flags)
MRC_REDIRECT(int, eaccess, (Path path, int flags), path, flags)
MRC_REDIRECT(int, __openat_2, (int at, Path path, int flags), at, path, flags)
MRC_REDIRECT(int, __openat64_2, (int at, Path path, int flags), at, path, flags)
MRC_REDIRECT(int, faccessat, (int at, Path path, int mode, int flags),
    at, path, mode, flags)
MRC_REDIRECT(void*, fopen, (Path path, Path mode), path, mode)
MRC_REDIRECT(void*, fopen64, (Path path, Path mode), path, mode)
MRC_REDIRECT(void*, opendir, (Path path), path)
MRC_REDIRECT(void*, canonicalize_file_name, (Path path), path)
MRC_REDIRECT(int, chdir, (Path path), path)
MRC_REDIRECT(int, scandir, (Path path, void* out, void* pick, void* order),
    path, out, pick, order)
MRC_REDIRECT(int, scandir64, (Path path, void* out, void* pick, void* order),
    path, out, pick, order)
MRC_REDIRECT(int, stat, (Path path, void* out), path, out)
MRC_REDIRECT(int, stat64, (Path path, void* out), path, out)
MRC_REDIRECT(int, lstat, (Path path, void* out), path, out)
MRC_REDIRECT(int, lstat64, (Path path, void* out), path, out)
MRC_REDIRECT(int, __xstat, (int version, Path path, void* out),
    version, path, out)
MRC_REDIRECT(int, __xstat64, (int version, Path path, void* out),
    version, path, out)
MRC_REDIRECT(int, __lxstat, (int version, Path path, void* out),
    version, path, out)
MRC_REDIRECT(int, __lxstat64, (int version, Path path, void* out),
    version, path, out)
MRC_REDIRECT(int, fstatat, (int at, Path path, void* out, int flags),
    at, path, out, flags)
MRC_REDIRECT(int, fstatat64, (int at, Path path, void* out, int flags),
    at, path, out, flags)
MRC_REDIRECT(int, statx,
    (int at, Path path, int flags, unsigned mask, void* out),
    at, path, flags, mask, out)
MRC_REDIRECT(ssize_t, readlink, (Path path, char* out, size_t size),
    path, out, size)
MRC_REDIRECT(ssize_t, listxattr, (Path path, char* out, size_t size),
    path, out, size)
MRC_REDIRECT(ssize_t, llistxattr, (Path path, char* out, size_t size),
    path, out, size)
MRC_REDIRECT(ssize_t, getxattr, (Path path, Path name, void* out, size_t size),
    path, name, out, size)
MRC_REDIRECT(ssize_t, lgetxattr, (Path path, Path name, void* out, size_t size),
    path, name, out, size)
MRC_REDIRECT(char*, realpath, (Path path, char* out), path, out)
MRC_REDIRECT(char*, __realpath_chk, (Path path, char* out, size_t size),
    path, out, size)
// NOLINTEND(cert-dcl50-cpp,bugprone-reserved-identifier,readability-identifier-naming)
// clang-format on

}  // namespace mrc::preload
