#include "runtime/cuda/stream.h"

#include <algorithm>

#include "runtime/hardware.h"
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
  for (Driver::Handle event : {start_, stop_, default_stream_done_}) {
    if (event != nullptr) driver_->destroy_event.Try(event);
  }
  driver_->destroy_stream.Try(stream_);
}

// A blocking stream would take turns with all that other threads put on the default stream.
bool GpuStream::Open(const Driver& driver) {
  driver_ = &driver;
  return driver.create_stream(&stream_, Driver::kNonBlocking) && driver.create_event(&start_, 0) &&
         driver.create_event(&stop_, 0) &&
         driver.create_event(&default_stream_done_, Driver::kUntimed) &&
         arrivals_.Allocate(driver, kArrivalCounters * int64_t{sizeof(uint32_t)}) &&
         Fill(arrivals_.data(), 0, arrivals_.size());
}

void GpuStream::Rewind() {
  next_stretch_ = 0;
  starts_run_ = true;
}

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

bool GpuStream::Record(GpuGraph& graph) {
  const bool built = Build(graph);
  DropPending();
  return built;
}

bool GpuStream::Launch(const GpuGraph& graph) {
  return Flush() && driver_->launch_graph(graph.instance(), stream_);
}

bool GpuStream::StartClock() { return Flush() && driver_->record_event(start_, stream_); }

bool GpuStream::StopClock(double& seconds) {
  float milliseconds = 0;
  const bool done = Flush() && driver_->record_event(stop_, stream_) && Finish() &&
                    driver_->milliseconds_between(&milliseconds, start_, stop_);
  seconds = milliseconds * 1e-3;
  return done;
}

bool GpuStream::Finish() { return Flush() && Wait(); }

void GpuStream::Abandon() {
  DropPending();
  if (stream_ != nullptr && !hung_) driver_->synchronize.Try(stream_);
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
  const bool issued =
      FollowDefaultStream() && (replays ? Replay(stretches_[next_stretch_++]) : Issue());
  DropPending();
  return issued;
}

// If there can be no graph, the commands can still be issued one by one.
bool GpuStream::Replay(Stretch& stretch) {
  if (stretch.commands != pending_) {
    Forget(stretch);
    stretch.commands.Assign(pending_);
  } else if (stretch.graph.instance() == nullptr && !stretch.recording_failed) {
    stretch.recording_failed = !Build(stretch.graph);
  }
  const Driver::Handle instance = stretch.graph.instance();
  return instance != nullptr ? driver_->launch_graph(instance, stream_) : Issue();
}

template <typename OnKernel, typename OnCopy>
bool GpuStream::ForEachPending(OnKernel on_kernel, OnCopy on_copy) const {
  for (int64_t* command = pending_.begin(); command != pending_.end();
       command += command[kLength]) {
    if (command[kFunction] == 0) {
      if (!on_copy(command[kTo], command[kFrom], command[kBytes])) return false;
      continue;
    }
    void* parameters[kMaxGpuParameters];
    for (int64_t word = kParameters; word < command[kLength]; ++word)
      parameters[word - kParameters] = &command[word];
    if (!on_kernel(
            Driver::KernelNode{.function = reinterpret_cast<Driver::Handle>(command[kFunction]),
                               .blocks = {static_cast<unsigned>(command[kBlocks]), 1, 1},
                               .threads = {static_cast<unsigned>(command[kThreads]), 1, 1},
                               .shared_bytes = static_cast<unsigned>(command[kSharedBytes]),
                               .parameters = parameters}))
      return false;
  }
  return true;
}

bool GpuStream::Build(GpuGraph& graph) const {
  const auto add_kernel = [&](const Driver::KernelNode& kernel) { return graph.Add(kernel); };
  const auto add_copy = [&](Driver::Pointer to, Driver::Pointer from, size_t bytes) {
    return graph.Add(Driver::CopyNode{.from = {.address = from, .pitch = bytes},
                                      .to = {.address = to, .pitch = bytes},
                                      .width = bytes});
  };
  return graph.Begin(*driver_) && ForEachPending(add_kernel, add_copy) && graph.End();
}

bool GpuStream::Issue() const {
  return ForEachPending(
      [&](const Driver::KernelNode& kernel) {
        return driver_->launch(kernel.function, kernel.blocks[0], 1, 1, kernel.threads[0], 1, 1,
                               kernel.shared_bytes, stream_, kernel.parameters, nullptr);
      },
      [&](Driver::Pointer to, Driver::Pointer from, size_t bytes) {
        return driver_->copy(to, from, bytes, stream_);
      });
}

void GpuStream::DropPending() {
  pending_.Clear();
  pending_count_ = 0;
}

void GpuStream::Forget(Stretch& stretch) {
  stretch.graph.Release();
  stretch.recording_failed = false;
  stretch.commands.Clear();
}

// The GPU does the waiting, and the host goes on.
bool GpuStream::FollowDefaultStream() {
  if (!starts_run_) return true;
  starts_run_ = false;
  return driver_->record_event(default_stream_done_, nullptr) &&
         driver_->wait_for_event(stream_, default_stream_done_, 0);
}

bool GpuStream::Wait() {
  if (patience_ == 0) return driver_->synchronize(stream_);
  const int64_t start = MonotonicNanoseconds();
  // The clock is read first, so a process that was stopped for a while blames no kernel.
  for (bool is_late = false; driver_->query.Try(stream_) == Driver::kNotReady;
       is_late = static_cast<double>(MonotonicNanoseconds() - start) > patience_ * 1e9) {
    if (is_late) {
      hung_ = true;
      return Failure("it did not finish within %.1f s", patience_);
    }
  }
  return driver_->synchronize(stream_);
}

}  // namespace tunesmith::runtime
