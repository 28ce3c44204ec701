#include "nccl/libnccl/runtime_double.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>

#include <cctype>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>

#include "os/descriptor.h"

namespace mrc::test {
namespace {

// The caller removes arguments, so each of these may ignore its last ones.
int Succeed() { return 0; }
int Refuse() { return 801; }  // "Not supported", in the runtime and the driver.
const char* ErrorText() { return "not supported by the double"; }

template <auto kValue>
int Answer(decltype(kValue)* out) {
  *out = kValue;
  return 0;
}

// Of a stream, an event, a pool or a kernel.
int MakeHandle(void** out) {
  *out = out;
  return 0;
}

int Allocate(void** out, size_t size) {
  constexpr size_t kPage = 4096;
  *out = std::aligned_alloc(kPage, (size / kPage + 1) * kPage);
  return *out == nullptr ? 2 : 0;
}

int Free(void* memory) {
  std::free(memory);
  return 0;
}

int Copy(void* to, const void* from, size_t size) {
  std::memmove(to, from, size);
  return 0;
}

int Fill(void* to, int value, size_t size) {
  std::memset(to, value, size);
  return 0;
}

int SamePointer(void** out, void* host) {
  *out = host;
  return 0;
}

int CallNow(void* /*stream*/, void (*function)(void*), void* argument) {
  function(argument);
  return 0;
}

int NotCapturing(void* /*stream*/, int* status) { return Answer<0>(status); }

int BusId(char* out, int size) {
  std::snprintf(out, size, "0000:F0:00.0");  // As in topology.xml.
  return 0;
}

int DeviceAttribute(int* out, int attribute) {
  constexpr std::pair<int, int> kValues[] = {
      {16, 108},     // Multiprocessors.
      {75, 8},       // Compute capability.
      {97, 166912},  // Shared memory.
      {116, 1},      // GPUDirect RDMA.
  };
  *out = 0;
  for (const auto& [number, value] : kValues) {
    if (number == attribute) *out = value;
  }
  return 0;
}

// The first part of a cudaFuncAttributes: memory sizes and thread limits.
int KernelAttributes(void* out) { return Fill(out, 0, 32); }

void* Find(std::string_view name);

bool has_cuda_12 = false;  // Before that, the next function had no `status`.

int DriverEntryPoint(const char* name, void** out, uint64_t /*flags*/,
                     int* status) {
  *out = Find(name);
  return has_cuda_12 && status != nullptr ? Answer<0>(status) : 0;
}

void* Find(std::string_view name) {
  struct Entry {
    std::string_view prefix;
    void* function;
  };
  const auto entry = [](std::string_view prefix, auto* function) {
    return Entry{prefix, reinterpret_cast<void*>(function)};
  };
  // The first match counts.
  const Entry entries[] = {
      entry("cudaDeviceGetAttribute", DeviceAttribute),
      entry("cudaDeviceGetByPCIBusId", Answer<0>),
      entry("cudaDeviceGetPCIBusId", BusId),
      entry("cudaDeviceSetLimit", Succeed),
      entry("cudaDeviceSynchronize", Succeed),
      entry("cudaDriverGetVersion", Answer<12090>),
      entry("cudaEventCreate", MakeHandle),
      entry("cudaEvent", Succeed),
      entry("cudaFree", Free),
      entry("cudaFuncGetAttributes", KernelAttributes),
      entry("cudaFuncSetAttribute", Succeed),
      entry("cudaGetDeviceCount", Answer<1>),
      entry("cudaGetDeviceProperties", Succeed),
      entry("cudaGetDevice", Answer<0>),
      entry("cudaGetDriverEntryPoint", DriverEntryPoint),
      entry("cudaGetErrorString", ErrorText),
      entry("cudaGetFuncBySymbol", MakeHandle),
      entry("cudaGetLastError", Succeed),
      entry("cudaHostAlloc", Allocate),
      entry("cudaHostGetDevicePointer", SamePointer),
      entry("cudaHost", Succeed),
      entry("cudaLaunchHostFunc", CallNow),
      entry("cudaLaunchKernel", Succeed),
      entry("cudaMalloc", Allocate),
      entry("cudaMemPoolCreate", MakeHandle),
      entry("cudaMemPool", Succeed),
      entry("cudaMemcpy", Copy),
      entry("cudaMemset", Fill),
      entry("cudaRuntimeGetVersion", Answer<12090>),
      entry("cudaSetDevice", Succeed),
      entry("cudaStreamCreate", MakeHandle),
      entry("cudaStreamGetCaptureInfo", NotCapturing),
      entry("cudaStreamIsCapturing", NotCapturing),
      entry("cudaStream", Succeed),
      entry("cudaThreadExchangeStreamCaptureMode", Succeed),
      entry("cuCtx", Succeed),
      entry("cuDeviceGetAttribute", DeviceAttribute),
      entry("cuDeviceGet", Answer<0>),
      entry("cuLaunchKernel", Succeed),
  };
  for (const auto& [prefix, function] : entries) {
    if (name.starts_with(prefix)) return function;
  }
  return reinterpret_cast<void*>(Refuse);
}

bool Redirect(uintptr_t from, void* to) {
  // movabs $to, %rax; jmp *%rax
  uint8_t jump[12] = {0x48, 0xB8, 0, 0, 0, 0, 0, 0, 0, 0, 0xFF, 0xE0};
  std::memcpy(jump + 2, &to, sizeof to);
  const auto protect = [&](int access) {
    return mprotect(reinterpret_cast<void*>(from - from % 4096),
                    from % 4096 + sizeof jump, PROT_READ | access) == 0;
  };
  if (!protect(PROT_WRITE)) return false;
  std::memcpy(reinterpret_cast<void*>(from), jump, sizeof jump);
  return protect(PROT_EXEC);
}

}  // namespace

bool ReplaceCudaRuntime(void* libnccl) {
  link_map* loaded = nullptr;
  if (dlinfo(libnccl, RTLD_DI_LINKMAP, &loaded) != 0) return false;
  const Descriptor descriptor(open(loaded->l_name, O_RDONLY | O_CLOEXEC));
  const auto* file =
      static_cast<char*>(mmap(nullptr, lseek(descriptor.get(), 0, SEEK_END),
                              PROT_READ, MAP_PRIVATE, descriptor.get(), 0));
  if (file == MAP_FAILED) return false;

  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(file);
  const std::span sections(
      reinterpret_cast<const Elf64_Shdr*>(file + header.e_shoff),
      header.e_shnum);
  bool found = false;
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    for (const Elf64_Sym& symbol :
         std::span(reinterpret_cast<const Elf64_Sym*>(file + table.sh_offset),
                   table.sh_size / sizeof(Elf64_Sym))) {
      const std::string_view name =
          file + sections[table.sh_link].sh_offset + symbol.st_name;
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_size < 12 ||
          !name.starts_with("cuda") || std::isupper(name.data()[4]) == 0) {
        continue;
      }
      if (!Redirect(loaded->l_addr + symbol.st_value, Find(name))) return false;
      found = true;
      has_cuda_12 |= name == "cudaStreamGetId";
    }
  }
  return found;
}

}  // namespace mrc::test
