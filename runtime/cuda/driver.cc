#include "runtime/cuda/driver.h"

#include <dlfcn.h>

#include "runtime/last_error.h"

namespace tunesmith::runtime {

// It is never closed, as it has threads of its own.
void* Driver::Open() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

void* Driver::Find(void* library, const char* symbol) {
  return library != nullptr ? dlsym(library, symbol) : nullptr;
}

const char* Driver::Describe(void* library, int status) {
  const char* text = nullptr;
  Function<int, const char**>(library, "cuGetErrorString").Try(status, &text);
  return text != nullptr ? text : "an unknown error";
}

bool Driver::Report(void* library, const char* symbol, int status) {
  if (library == nullptr) return Failure("no NVIDIA driver: cannot load libcuda.so.1");
  switch (status) {
    case kMissing: return Failure("the NVIDIA driver is too old: it lacks %s", symbol);
    case kStubLibrary: return Failure("no NVIDIA driver: libcuda.so.1 is the CUDA toolkit's stub");
    case kNoDevice:
      return Failure("no GPU: the NVIDIA driver sees none (see CUDA_VISIBLE_DEVICES)");
    default:
      Failure("the GPU failed in %s: %s (CUDA error %d)", symbol, Describe(library, status),
              status);
      return BlameDevice();
  }
}

}  // namespace tunesmith::runtime
