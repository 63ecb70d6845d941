// The driver's calls for modules and launches. With CUDA_STAND_IN_FAULTS set, every kernel faults.
//
// The counts "cubins offered", "wrong cubins offered", "ptx loads", "kernel launches" and "mma" are
// kept here. So is "bank conflicts", the turns of shared memory that they cost, but only once it
// has been asked for.

#include <elf.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "tests/cuda/stand_in/machine.h"
#include "tests/cuda/stand_in/ptx/grid.h"
#include "tests/cuda/stand_in/ptx/translate.h"

namespace stand_in {
namespace {

struct Kernel {
  Device* device;
  ptx::Program program;
  unsigned shared_bytes = 48 << 10;
  bool backwards = false;  // Changes with every launch.
};

struct Module {
  std::string text;
  std::map<std::string_view, Kernel> kernels;
};

// Machine code cannot be run here. Refusing it makes the runtime fall back on its PTX.
Status RefuseCubin(const char* image, const Device& device) {
  constexpr int kFirstAbiWithShiftedFlags = 8;
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  if (header.e_machine != EM_CUDA) return kInvalidImage;
  const int shift = header.e_ident[EI_ABIVERSION] >= kFirstAbiWithShiftedFlags ? 8 : 0;
  const auto sm = static_cast<int>(header.e_flags >> shift & 0xff);
  const bool fits = sm <= device.sm && sm / 10 == device.sm / 10;
  ++TheMachine().counts[fits ? "cubins offered" : "wrong cubins offered"];
  return fits ? kInvalidImage : kNoBinaryForGpu;
}

Status LoadPtx(Module** loaded, const char* text, Device& device) try {
  auto module = std::make_unique<Module>(text);
  const ptx::Module parsed = ptx::Parse(module->text);
  if (parsed.sm > device.sm) return kNoBinaryForGpu;
  for (const ptx::Function& function : parsed.functions) {
    if (function.is_entry) module->kernels[function.name] = {&device, Translate(parsed, function)};
  }
  ++TheMachine().counts["ptx loads"];
  *loaded = module.release();
  return kSuccess;
} catch (const ptx::Unsupported& error) {
  std::fprintf(stderr, "stand-in: %s\n", error.what());
  return kInvalidPtx;
}

// A kernel reaches its device's memory and the host's pinned memory.
char* FindGlobal(const Device& device, uint64_t address, size_t bytes) {
  if (char* found = device.memory.Find(address, bytes)) return found;
  char* host = std::bit_cast<char*>(address);
  const auto found = TheMachine().pinned.lower_bound(host);
  if (found == TheMachine().pinned.end()) return nullptr;
  return address - std::bit_cast<uint64_t>(found->first) + bytes <= found->second ? host : nullptr;
}

Status RunKernel(Kernel& kernel, ptx::Launch launch) {
  ++kernel.device->clock;
  if (std::getenv("CUDA_STAND_IN_FAULTS") != nullptr) return kIllegalAddress;
  std::map<std::string, long long>& totals = TheMachine().counts;
  launch.find_global = [&device = *kernel.device](uint64_t address, size_t bytes) {
    return FindGlobal(device, address, bytes);
  };
  launch.backwards = std::exchange(kernel.backwards, !kernel.backwards);
  launch.counts_bank_conflicts = totals.contains("bank conflicts");
  ptx::Counts counts;
  const Status status = ptx::Run(launch, counts);
  totals["mma"] += counts.mma;
  if (launch.counts_bank_conflicts) totals["bank conflicts"] += counts.bank_conflicts;
  return status;
}

}  // namespace

extern "C" {

Status cuModuleLoadData(Module** module, const char* image) {
  return WithContext([&](Device& device) {
    return std::strncmp(image, ELFMAG, SELFMAG) == 0 ? RefuseCubin(image, device)
                                                     : LoadPtx(module, image, device);
  });
}

Status cuModuleUnload(Module* module) {
  return WithContext([&](Device&) {
    delete module;
    return kSuccess;
  });
}

Status cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  return WithContext([&](Device&) {
    const auto found = module->kernels.find(name);
    if (found == module->kernels.end()) return kNotFound;
    *kernel = &found->second;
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

// The interpreter has only one dimension, and only whole warps.
Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads, unsigned threads_y, unsigned threads_z,
                      unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
  return WithContext([&](Device& device) {
    const ptx::Program& program = kernel->program;
    if (kernel->device != &device) return kInvalidHandle;
    if (blocks == 0 || blocks > INT32_MAX || threads == 0 || threads % 32 != 0 || threads > 1024 ||
        threads > program.max_threads || blocks_y * blocks_z * threads_y * threads_z != 1 ||
        shared_bytes > kernel->shared_bytes || program.parameter_bytes > 4096 || extra != nullptr)
      return kInvalidValue;
    ++TheMachine().counts["kernel launches"];
    ptx::Launch launch{&program, blocks, threads, shared_bytes,
                       std::string(program.parameter_bytes, '\0')};
    for (const auto& [offset, bytes] : program.parameters)
      std::memcpy(&launch.parameters[offset], *parameters++, bytes);
    return Enqueue(device, stream, [=] { return RunKernel(*kernel, launch); });
  });
}

}  // extern "C"

}  // namespace stand_in
