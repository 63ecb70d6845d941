#include "runtime/cuda/stream.h"

#include <algorithm>

#include "runtime/last_error.h"

namespace tunesmith::runtime {
namespace {

// A command's words. A copy has no function, and then its destination, source and size.
enum : uint8_t { kFunction, kLength, kBlocks, kThreads, kSharedBytes, kParameters };
enum : uint8_t { kTo = kBlocks, kFrom, kBytes, kCopyLength };

// A graph is launched no faster than a few commands, and a long loop should not keep the GPU idle.
constexpr int64_t kFewestInGraph = 3;
constexpr int64_t kMostInStretch = 2048;

int64_t ToWord(const void* address) { return reinterpret_cast<int64_t>(address); }

}  // namespace

int64_t* GpuStream::Commands::Extend(int64_t words) {
  if (!pages_.Grow((size_ + words) * int64_t{sizeof(int64_t)})) return nullptr;
  size_ += words;
  return end() - words;
}

bool GpuStream::Commands::Assign(const Commands& other) {
  Clear();
  if (Extend(other.size_) == nullptr) return false;
  std::copy(other.begin(), other.end(), begin());
  return true;
}

bool GpuStream::Commands::operator==(const Commands& other) const {
  return std::equal(begin(), end(), other.begin(), other.end());
}

GpuStream::~GpuStream() {
  if (stream_ == nullptr) return;
  Abandon();
  ForgetStretches();
  for (Driver::Handle event : events_) {
    if (event != nullptr) driver_->destroy_event.Try(event);
  }
  driver_->destroy_stream.Try(stream_);
}

// A blocking stream would make other threads' use of the default stream fail during a capture.
bool GpuStream::Open(const Driver& driver) {
  driver_ = &driver;
  return driver.create_stream(&stream_, Driver::kNonBlocking) &&
         driver.create_event(&events_[0], 0) && driver.create_event(&events_[1], 0) &&
         arrivals_.Allocate(driver, kArrivalCounters * int64_t{sizeof(uint32_t)}) &&
         Fill(arrivals_.data(), 0, arrivals_.size());
}

void GpuStream::Rewind() { next_stretch_ = 0; }

void GpuStream::ForgetStretches() {
  for (Stretch& stretch : stretches_) Forget(stretch);
}

bool GpuStream::Launch(const GpuKernel& kernel, void* const* addresses, int64_t address_count,
                       const int64_t* sizes) {
  const GpuImage& image = kernel.image();
  for (int64_t index = 0; index < image.launches.size; ++index) {
    const GpuImage::Launch& launch = image[image.launches][index];
    int64_t blocks = 0;
    if (!image.CountBlocks(launch, sizes, blocks)) return false;
    if (blocks <= 0) continue;
    int64_t* command = Add(kernel.function(index), kParameters + launch.parameters.size);
    if (command == nullptr) return false;
    command[kBlocks] = blocks;
    command[kThreads] = launch.threads;
    command[kSharedBytes] = launch.shared_bytes;
    int64_t* word = command + kParameters;
    for (const int64_t position : image[launch.parameters]) {
      *word++ = position == GpuImage::Launch::kArrivals ? ToWord(arrivals_.data())
                : position < address_count              ? ToWord(addresses[position])
                                                        : sizes[position - address_count];
    }
  }
  return true;
}

bool GpuStream::Copy(void* to, const void* from, int64_t bytes) {
  if (bytes == 0) return true;
  int64_t* command = Add(nullptr, kCopyLength);
  if (command == nullptr) return false;
  command[kTo] = ToWord(to);
  command[kFrom] = ToWord(from);
  command[kBytes] = bytes;
  return true;
}

bool GpuStream::Upload(void* to, const void* from, int64_t bytes) {
  return bytes == 0 || (Flush() && driver_->upload(ToDevicePointer(to), from, bytes, stream_));
}

bool GpuStream::Download(void* to, const void* from, int64_t bytes) {
  return bytes == 0 || (Flush() && driver_->download(to, ToDevicePointer(from), bytes, stream_));
}

bool GpuStream::Fill(void* to, unsigned char value, int64_t bytes) {
  return bytes == 0 || (Flush() && driver_->fill(ToDevicePointer(to), value, bytes, stream_));
}

bool GpuStream::FollowDefaultStream() {
  return driver_->record_event(events_[1], nullptr) &&
         driver_->wait_for_event(stream_, events_[1], 0);
}

bool GpuStream::StartClock() { return Flush() && driver_->record_event(events_[0], stream_); }

bool GpuStream::StopClock(double& seconds) {
  float milliseconds = 0;
  const bool done = Flush() && driver_->record_event(events_[1], stream_) && Finish() &&
                    driver_->milliseconds_between(&milliseconds, events_[0], events_[1]);
  seconds = milliseconds * 1e-3;
  return done;
}

bool GpuStream::Finish() { return Flush() && driver_->synchronize(stream_); }

void GpuStream::Abandon() {
  pending_.Clear();
  pending_count_ = 0;
  if (stream_ != nullptr) driver_->synchronize.Try(stream_);
}

int64_t* GpuStream::Add(Driver::Handle function, int64_t words) {
  if (pending_count_ == kMostInStretch && !Flush()) return nullptr;
  int64_t* command = pending_.Extend(words);
  if (command == nullptr) {
    Failure("out of memory");
    return nullptr;
  }
  ++pending_count_;
  command[kFunction] = ToWord(function);
  command[kLength] = words;
  return command;
}

bool GpuStream::Flush() {
  const bool replays = pending_count_ >= kFewestInGraph && next_stretch_ < kMaxStretches;
  const bool issued = replays ? Replay(stretches_[next_stretch_++]) : Issue();
  pending_.Clear();
  pending_count_ = 0;
  return issued;
}

bool GpuStream::Replay(Stretch& stretch) {
  if (stretch.commands != pending_) {
    Forget(stretch);
    stretch.commands.Assign(pending_);
  } else if (stretch.graph == nullptr && !stretch.capture_failed) {
    stretch.capture_failed = !Capture(stretch);
  }
  return stretch.graph != nullptr ? driver_->launch_graph(stretch.graph, stream_) : Issue();
}

// It runs nothing, so after a failure the commands can still be issued one by one.
bool GpuStream::Capture(Stretch& stretch) {
  if (driver_->begin_capture.Try(stream_, Driver::kThreadLocal) != 0) return false;
  const bool issued = Issue();
  Driver::Handle graph = nullptr;
  if (driver_->end_capture.Try(stream_, &graph) != 0) return false;
  if (!issued || driver_->instantiate.Try(&stretch.graph, graph, 0) != 0) stretch.graph = nullptr;
  driver_->destroy_graph.Try(graph);
  return stretch.graph != nullptr;
}

bool GpuStream::Issue() const {
  for (int64_t* command = pending_.begin(); command != pending_.end();
       command += command[kLength]) {
    if (command[kFunction] == 0) {
      if (!driver_->copy(command[kTo], command[kFrom], command[kBytes], stream_)) return false;
      continue;
    }
    void* parameters[kMaxGpuParameters];
    for (int64_t word = kParameters; word < command[kLength]; ++word)
      parameters[word - kParameters] = &command[word];
    if (!driver_->launch(reinterpret_cast<Driver::Handle>(command[kFunction]), command[kBlocks], 1,
                         1, command[kThreads], 1, 1, command[kSharedBytes], stream_, parameters,
                         nullptr))
      return false;
  }
  return true;
}

// The driver keeps a graph that is still running until it ends.
void GpuStream::Forget(Stretch& stretch) {
  if (stretch.graph != nullptr) driver_->destroy_instance.Try(stretch.graph);
  stretch.graph = nullptr;
  stretch.capture_failed = false;
  stretch.commands.Clear();
}

}  // namespace tunesmith::runtime
