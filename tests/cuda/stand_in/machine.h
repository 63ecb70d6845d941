#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/cuda/stand_in/memory.h"
#include "tests/cuda/stand_in/status.h"

// The state behind the stand-in for NVIDIA's driver library. It is stricter than the real one
// wherever that leaves room: no work is done until its stream is waited for, for one.
//
// CUDA_STAND_IN_DEVICES lists the devices' architectures ("90,80"; by default "90"), and
// CUDA_STAND_IN_MEMORY gives the bytes of each. With CUDA_STAND_IN_HANGS set, a stream that is
// asked whether its work is done always says no. CUDA_STAND_IN_TICK gives the milliseconds that a
// launch adds to the clock of events, which is 1 by default.
//
// Among its counts, "kernel launches" and "device copies" take in those of each "graph launches".
// "host waits" are the calls that would hold the host until the GPU has caught up.

namespace stand_in {

using Work = std::function<Status()>;

struct Device;

struct Stream {
  Device* device;
  std::deque<Work> queue;
};

struct Device {
  int sm;
  DeviceMemory memory;
  int references = 0;  // To its context.
  Status sticky = kSuccess;
  float clock = 0;                 // Counts launches. It has nothing to do with any time.
  std::deque<Work> default_queue;  // The default stream's.

  unsigned SharedBytes() const {
    return (sm == 75 ? 64 : sm == 80 ? 163 : sm / 10 == 9 ? 227 : 99) << 10;
  }
};

struct Machine {
  std::mutex mutex;
  bool initialized = false;
  std::deque<Device> devices;
  std::map<const char*, size_t, std::greater<>> pinned;
  std::map<std::string, long long> counts;  // Of calls, for tests to ask about.
};

Machine& TheMachine();

// The calling thread's contexts, the current one last.
std::vector<Device*>& Contexts();

// These hold the machine's lock. The second needs a current context that has no error.
Status WithMachine(const std::function<Status(Machine&)>& call);
Status WithContext(const std::function<Status(Device&)>& call);

// The default stream is null.
Status Enqueue(Device& device, Stream* stream, Work work);

template <typename T>
Status Create(T** handle, const std::function<T(Device&)>& make) {
  return WithContext([&](Device& device) {
    *handle = new T(make(device));
    return kSuccess;
  });
}

template <typename T>
Status Destroy(T* handle) {
  return WithContext([&](Device&) {
    delete handle;
    return kSuccess;
  });
}

}  // namespace stand_in
