// The driver's calls for streams, copies, events and graphs.

#include <cstring>
#include <memory>
#include <utility>

#include "tests/cuda/stand_in/machine.h"

namespace stand_in {
namespace {

using Address = DeviceMemory::Address;
using Graph = std::vector<Work>;
using Event = std::shared_ptr<std::optional<float>>;

bool IsPinned(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  const auto found = TheMachine().pinned.lower_bound(byte);
  return found != TheMachine().pinned.end() && byte < found->first + found->second;
}

// Device memory has to be there both now and when the work is done.
Status EnqueueOn(Stream* stream, Address address, size_t size,
                 const std::function<void(char*)>& work) {
  return WithContext([&](Device& device) {
    if (device.memory.Find(address, size) == nullptr) return kInvalidValue;
    return Enqueue(device, stream, [=, &device] {
      char* data = device.memory.Find(address, size);
      if (data != nullptr) work(data);
      return data != nullptr ? kSuccess : kIllegalAddress;
    });
  });
}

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

}  // namespace

Status Enqueue(Device& device, Stream* stream, Work work) {
  if (stream == nullptr) return device.sticky = work();
  if (stream->device != &device) return kInvalidHandle;
  (stream->captured ? *stream->captured : stream->queue).push_back(std::move(work));
  return kSuccess;
}

extern "C" {

Status cuStreamCreate(Stream** stream, unsigned) {
  return Create<Stream>(stream, [](Device& device) { return Stream{&device}; });
}

Status cuStreamDestroy_v2(Stream* stream) { return Destroy(stream); }

Status cuStreamSynchronize(Stream* stream) {
  return WithContext([&](Device& device) {
    if (stream == nullptr) return kSuccess;
    if (stream->captured) return kCaptureUnsupported;
    for (const Work& work : std::exchange(stream->queue, {})) {
      if (device.sticky == kSuccess) device.sticky = work();
    }
    return device.sticky;
  });
}

// Pageable memory is read before the call returns, and pinned memory only later.
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, size_t size, Stream* stream) {
  std::shared_ptr<std::string> staged;
  WithMachine([&](Machine& machine) {
    machine.counts["uploaded bytes"] += static_cast<long long>(size);
    if (!IsPinned(from))
      staged = std::make_shared<std::string>(static_cast<const char*>(from), size);
    return kSuccess;
  });
  return EnqueueOn(stream, to, size,
                   [=](char* data) { std::memcpy(data, staged ? staged->data() : from, size); });
}

Status cuMemcpyDtoHAsync_v2(void* to, Address from, size_t size, Stream* stream) {
  return EnqueueOn(stream, from, size, [=](char* data) { std::memcpy(to, data, size); });
}

Status cuMemcpyDtoDAsync_v2(Address to, Address from, size_t size, Stream* stream) {
  return WithContext([&](Device& device) {
    const auto copy = [=, &device](bool now) {
      char* target = device.memory.Find(to, size);
      const char* source = device.memory.Find(from, size);
      if (target == nullptr || source == nullptr) return false;
      if (now) std::memcpy(target, source, size);
      return true;
    };
    const bool overlaps = to < from + size && from < to + size;
    if (overlaps || !copy(false)) return kInvalidValue;
    return Enqueue(device, stream, [copy] { return copy(true) ? kSuccess : kIllegalAddress; });
  });
}

Status cuMemsetD8Async(Address to, unsigned char value, size_t size, Stream* stream) {
  return EnqueueOn(stream, to, size, [=](char* data) { std::memset(data, value, size); });
}

Status cuEventCreate(Event** event, unsigned) {
  return Create<Event>(event, [](Device&) { return std::make_shared<std::optional<float>>(); });
}

Status cuEventDestroy_v2(Event* event) { return Destroy(event); }

Status cuEventRecord(Event* event, Stream* stream) {
  return WithContext([&](Device& device) {
    (*event)->reset();
    return Enqueue(device, stream, [reading = *event, &device] {
      *reading = device.clock;
      return kSuccess;
    });
  });
}

// Only for an event on the default stream, which has always happened already.
Status cuStreamWaitEvent(Stream*, Event* event, unsigned) {
  return WithContext([&](Device&) { return **event ? kSuccess : kNotReady; });
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return WithContext([&](Device&) {
    if (!**start || !**end) return kNotReady;
    *milliseconds = ***end - ***start;
    return kSuccess;
  });
}

Status cuStreamBeginCapture_v2(Stream* stream, int) {
  return WithContext([&](Device&) {
    if (stream == nullptr || stream->captured) return kCaptureUnsupported;
    stream->captured.emplace();
    return kSuccess;
  });
}

Status cuStreamEndCapture(Stream* stream, Graph** graph) {
  if (!stream->captured) return kInvalidValue;
  return Create<Graph>(graph, [&](Device&) { return *std::exchange(stream->captured, {}); });
}

Status cuGraphInstantiateWithFlags(Graph** instance, Graph* graph, unsigned long long) {
  return Create<Graph>(instance, [&](Device&) { return *graph; });
}

Status cuGraphLaunch(Graph* instance, Stream* stream) {
  return WithContext([&](Device& device) {
    ++TheMachine().counts["graph launches"];
    for (const Work& work : *instance) {
      if (const Status status = Enqueue(device, stream, work); status != kSuccess) return status;
    }
    return kSuccess;
  });
}

Status cuGraphDestroy(Graph* graph) { return Destroy(graph); }
Status cuGraphExecDestroy(Graph* instance) { return Destroy(instance); }

}  // extern "C"

}  // namespace stand_in
