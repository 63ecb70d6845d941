// The driver's calls for devices, contexts and memory.

#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "tests/cuda/stand_in/machine.h"

namespace stand_in {
namespace {

const char* Setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

// Handles differ from ordinals, as they may.
constexpr int kFirstHandle = 7;

Status WithDevice(int handle, const std::function<Status(Device&)>& call) {
  return WithMachine([&](Machine& machine) {
    const size_t index = handle - kFirstHandle;
    return index < machine.devices.size() ? call(machine.devices[index]) : kInvalidDevice;
  });
}

template <typename T, typename Value>
Status Give(T* result, Value value) {
  *result = value;
  return kSuccess;
}

}  // namespace

Machine& TheMachine() {
  static auto* machine = new Machine();  // Outlives every static that may use it.
  return *machine;
}

std::vector<Device*>& Contexts() {
  thread_local std::vector<Device*> contexts;
  return contexts;
}

Status WithMachine(const std::function<Status(Machine&)>& call) {
  const std::lock_guard lock(TheMachine().mutex);
  return TheMachine().initialized ? call(TheMachine()) : kNotInitialized;
}

Status WithContext(const std::function<Status(Device&)>& call) {
  return WithMachine([&](Machine&) {
    if (Contexts().empty() || Contexts().back()->references == 0) return kInvalidContext;
    Device& device = *Contexts().back();
    return device.sticky != kSuccess ? device.sticky : call(device);
  });
}

extern "C" {

// Not the driver's: how often something was done, or how many "allocations" there are.
long long standInCount(const char* what) {
  Machine& machine = TheMachine();
  const std::lock_guard lock(machine.mutex);
  machine.counts["allocations"] = std::ssize(machine.pinned);
  for (const Device& device : machine.devices)
    machine.counts["allocations"] += device.memory.allocations();
  return machine.counts[what];
}

Status cuGetErrorString(int status, const char** text) {
  switch (status) {
    case kIllegalAddress: return Give(text, "an illegal memory access was encountered");
    case kMisalignedAddress: return Give(text, "misaligned address");
    case kLaunchFailed: return Give(text, "some threads missed a barrier or a shuffle");
    default: return Give(text, "the stand-in refuses");
  }
}

Status cuInit(unsigned flags) {
  Machine& machine = TheMachine();
  const std::lock_guard lock(machine.mutex);
  if (flags != 0) return kInvalidValue;
  std::istringstream list(machine.initialized ? "" : Setting("CUDA_STAND_IN_DEVICES", "90"));
  const size_t capacity = std::stoull(Setting("CUDA_STAND_IN_MEMORY", "4000000000"));
  for (std::string sm; std::getline(list, sm, ',');)
    machine.devices.emplace_back(std::stoi(sm),
                                 DeviceMemory(static_cast<int>(machine.devices.size()), capacity));
  machine.initialized = !machine.devices.empty();
  return machine.initialized ? kSuccess : kNoDevice;
}

Status cuDriverGetVersion(int* version) { return Give(version, 13000); }

Status cuDeviceGetCount(int* count) {
  return WithMachine([&](Machine& machine) { return Give(count, machine.devices.size()); });
}

Status cuDeviceGet(int* handle, int ordinal) {
  return WithDevice(kFirstHandle + ordinal,
                    [&](Device&) { return Give(handle, kFirstHandle + ordinal); });
}

Status cuDeviceGetName(char* name, int size, int handle) {
  return WithDevice(handle, [&](Device&) {
    std::snprintf(name, size, "stand-in %d, not a GPU", handle - kFirstHandle);
    return kSuccess;
  });
}

Status cuDeviceGetAttribute(int* value, int attribute, int handle) {
  return WithDevice(handle, [&](Device& device) {
    switch (attribute) {
      case 38: return Give(value, 4096);  // The L2 cache.
      case 75: return Give(value, device.sm / 10);
      case 76: return Give(value, device.sm % 10);
      case 97: return Give(value, device.SharedBytes());
      default: return kInvalidValue;
    }
  });
}

Status cuDevicePrimaryCtxRetain(Device** context, int handle) {
  return WithDevice(handle, [&](Device& device) {
    ++device.references;
    return Give(context, &device);
  });
}

Status cuDevicePrimaryCtxRelease_v2(int handle) {
  return WithDevice(handle, [](Device& device) {
    if (device.references == 0) return kInvalidContext;
    if (--device.references == 0) device.sticky = kSuccess;
    return kSuccess;
  });
}

Status cuCtxGetDevice(int* handle) {
  return WithContext([&](Device& device) {
    for (*handle = kFirstHandle; &TheMachine().devices[*handle - kFirstHandle] != &device;)
      ++*handle;
    return kSuccess;
  });
}

Status cuCtxGetCurrent(Device** context) {
  return Give(context, Contexts().empty() ? nullptr : Contexts().back());
}

Status cuCtxPushCurrent_v2(Device* context) {
  if (context == nullptr) return kInvalidValue;
  Contexts().push_back(context);
  return kSuccess;
}

Status cuCtxPopCurrent_v2(Device** context) {
  if (Contexts().empty()) return kInvalidContext;
  *context = Contexts().back();
  Contexts().pop_back();
  return kSuccess;
}

Status cuMemAlloc_v2(DeviceMemory::Address* address, size_t size) {
  return WithContext([&](Device& device) {
    if (size == 0) return kInvalidValue;
    *address = device.memory.Allocate(size);
    return *address != 0 ? kSuccess : kOutOfMemory;
  });
}

Status cuMemFree_v2(DeviceMemory::Address address) {
  return WithContext(
      [&](Device& device) { return device.memory.Free(address) ? kSuccess : kInvalidValue; });
}

Status cuMemAllocHost_v2(void** address, size_t size) {
  return WithContext([&](Device&) {
    if (size == 0) return kInvalidValue;
    *address = std::malloc(size);
    if (*address == nullptr) return kOutOfMemory;
    TheMachine().pinned[static_cast<char*>(*address)] = size;
    return kSuccess;
  });
}

Status cuMemFreeHost(void* address) {
  return WithContext([&](Device&) {
    if (TheMachine().pinned.erase(static_cast<char*>(address)) == 0) return kInvalidValue;
    std::free(address);
    return kSuccess;
  });
}

}  // extern "C"

}  // namespace stand_in
