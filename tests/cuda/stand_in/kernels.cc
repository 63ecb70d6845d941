// The driver's calls for modules and launches. With CUDA_STAND_IN_FAULTS set, every kernel faults.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <memory>
#include <sstream>
#include <utility>

#include "tests/cuda/stand_in/grid.h"
#include "tests/cuda/stand_in/machine.h"

namespace stand_in {
namespace {

struct Kernel {
  Device* device;
  const Function* function;
  Thread* thread;
  unsigned shared_bytes = 48 << 10;
  bool backwards = false;  // Changes with every launch.
};

struct Module {
  int file;  // Stays open, as the loader knows the library by its number.
  void* library;
  std::map<std::string, Kernel> kernels;
};

std::string FromHexadecimal(const std::string& text) {
  std::string bytes(text.size() / 2, '\0');
  for (size_t index = 0; index < bytes.size(); ++index) {
    unsigned char byte = 0;
    std::from_chars(&text[2 * index], &text[2 * index + 2], byte, 16);
    bytes[index] = static_cast<char>(byte);
  }
  return bytes;
}

// An address that is in no allocation becomes null, and faults if it is used.
Status RunKernel(Kernel& kernel, Grid grid, const std::vector<unsigned long long>& given) {
  const DeviceMemory& memory = kernel.device->memory;
  std::vector<unsigned long long> parameters = given;
  for (size_t index = 0; index < given.size(); ++index) {
    if (kernel.function->is_pointer[index])
      parameters[index] = reinterpret_cast<uintptr_t>(memory.Find(given[index], 0));
  }
  grid.parameters = parameters.data();
  grid.backwards = std::exchange(kernel.backwards, !kernel.backwards);
  ++kernel.device->clock;
  Status status = std::getenv("CUDA_STAND_IN_FAULTS") != nullptr ? kIllegalAddress : Run(grid);
  for (const unsigned long long address : given) {
    if (!memory.MarginsAreIntact(address)) status = kIllegalAddress;
  }
  return status;
}

}  // namespace

extern "C" {

Status cuModuleLoadData(Module** module, const char* image) {
  return WithContext([&](Device& device) {
    std::string kind;
    int sm = 0;
    std::string code;
    if (!(std::istringstream(image) >> kind >> sm >> code)) return kInvalidImage;
    if (sm > device.sm || (kind == "cubin" && sm / 10 != device.sm / 10)) return kNoBinaryForGpu;
    ++TheMachine().counts[kind + " loads"];
    const std::string bytes = FromHexadecimal(code);
    const int file = memfd_create("kernel", MFD_CLOEXEC);
    if (write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) return kOutOfMemory;
    void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
    if (library == nullptr) return kInvalidImage;
    *module = new Module{file, library};
    return kSuccess;
  });
}

Status cuModuleUnload(Module* module) {
  return WithContext([&](Device&) {
    dlclose(module->library);
    close(module->file);
    delete module;
    return kSuccess;
  });
}

Status cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  return WithContext([&](Device& device) {
    const void* function = dlsym(module->library, (std::string("stand_in_") + name).c_str());
    if (function == nullptr) return kNotFound;
    *kernel = &(
        module->kernels[name] = {&device, static_cast<const Function*>(function),
                                 static_cast<Thread*>(dlsym(module->library, "stand_in_thread"))});
    return kSuccess;
  });
}

Status cuFuncSetAttribute(Kernel* kernel, int attribute, int value) {
  constexpr int kDynamicSharedBytes = 8;
  return WithContext([&](Device& device) {
    if (attribute != kDynamicSharedBytes || value > device.SharedBytes()) return kInvalidValue;
    kernel->shared_bytes = value;
    return kSuccess;
  });
}

// The shim has only one dimension, and only whole warps.
Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads, unsigned threads_y, unsigned threads_z,
                      unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
  return WithContext([&](Device& device) {
    const Function& function = *kernel->function;
    if (kernel->device != &device) return kInvalidHandle;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads % 32 != 0 || threads > 1024 ||
        threads > function.max_threads || blocks_y * blocks_z * threads_y * threads_z != 1 ||
        shared_bytes > kernel->shared_bytes || function.parameter_count * 8 > 4096 ||
        extra != nullptr)
      return kInvalidValue;
    ++TheMachine().counts["kernel launches"];
    std::vector<unsigned long long> words(function.parameter_count);
    for (size_t index = 0; index < words.size(); ++index)
      words[index] = *static_cast<unsigned long long*>(parameters[index]);
    const Grid grid{&function, kernel->thread, nullptr, blocks, threads, shared_bytes};
    return Enqueue(device, stream, [=] { return RunKernel(*kernel, grid, words); });
  });
}

}  // extern "C"

}  // namespace stand_in
