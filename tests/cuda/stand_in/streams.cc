// The driver's calls for streams, copies and events.

#include <cstdlib>
#include <cstring>
#include <memory>

#include "tests/cuda/stand_in/machine.h"

namespace stand_in {
namespace {

using Address = DeviceMemory::Address;

// An event's latest recording.
struct Mark {
  Stream* stream = nullptr;
  std::optional<float> clock;  // Once the stream has reached it.
};

using Event = std::shared_ptr<Mark>;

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

std::deque<Work>& QueueOf(Device& device, Stream* stream) {
  return stream != nullptr ? stream->queue : device.default_queue;
}

// Does all of a stream's work, or that up to a mark.
Status Advance(Device& device, Stream* stream, const Mark* mark = nullptr) {
  std::deque<Work>& queue = QueueOf(device, stream);
  while (!queue.empty() && !(mark != nullptr && mark->clock)) {
    const Work work = std::move(queue.front());
    queue.pop_front();
    if (device.sticky == kSuccess) device.sticky = work();
  }
  return device.sticky;
}

}  // namespace

Status Enqueue(Device& device, Stream* stream, Work work) {
  if (stream != nullptr && stream->device != &device) return kInvalidHandle;
  QueueOf(device, stream).push_back(std::move(work));
  return kSuccess;
}

extern "C" {

Status cuStreamCreate(Stream** stream, unsigned) {
  return Create<Stream>(stream, [](Device& device) { return Stream{&device}; });
}

Status cuStreamDestroy_v2(Stream* stream) { return Destroy(stream); }

Status cuStreamSynchronize(Stream* stream) {
  return WithContext([&](Device& device) {
    ++TheMachine().counts["host waits"];
    return Advance(device, stream);
  });
}

// The work is done within the call, so however slow the stand-in is, it never seems hung.
Status cuStreamQuery(Stream* stream) {
  if (std::getenv("CUDA_STAND_IN_HANGS") != nullptr) return kNotReady;
  return WithContext([&](Device& device) { return Advance(device, stream); });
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

// A GPU has written pageable memory when the call returns. The runtime may not count on that.
Status cuMemcpyDtoHAsync_v2(void* to, Address from, size_t size, Stream* stream) {
  WithMachine([&](Machine& machine) {
    if (!IsPinned(to)) ++machine.counts["host waits"];
    return kSuccess;
  });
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
    ++TheMachine().counts["device copies"];
    return Enqueue(device, stream, [copy] { return copy(true) ? kSuccess : kIllegalAddress; });
  });
}

Status cuMemsetD8Async(Address to, unsigned char value, size_t size, Stream* stream) {
  return EnqueueOn(stream, to, size, [=](char* data) { std::memset(data, value, size); });
}

Status cuEventCreate(Event** event, unsigned) {
  return Create<Event>(event, [](Device&) { return std::make_shared<Mark>(); });
}

Status cuEventDestroy_v2(Event* event) { return Destroy(event); }

Status cuEventRecord(Event* event, Stream* stream) {
  return WithContext([&](Device& device) {
    *event = std::make_shared<Mark>(stream);
    return Enqueue(device, stream, [mark = *event, &device] {
      mark->clock = device.clock;
      return kSuccess;
    });
  });
}

Status cuStreamWaitEvent(Stream* stream, Event* event, unsigned) {
  return WithContext([&](Device& device) {
    return Enqueue(device, stream,
                   [mark = *event, &device] { return Advance(device, mark->stream, mark.get()); });
  });
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  return WithContext([&](Device&) {
    if (!(*start)->clock || !(*end)->clock) return kNotReady;
    const char* tick = std::getenv("CUDA_STAND_IN_TICK");
    *milliseconds = (*(*end)->clock - *(*start)->clock) * (tick != nullptr ? std::stof(tick) : 1);
    return kSuccess;
  });
}

}  // extern "C"

}  // namespace stand_in
