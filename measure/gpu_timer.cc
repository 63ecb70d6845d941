#include "measure/gpu_timer.h"

#include <algorithm>

#include "runtime/last_error.h"
#include "support/error.h"
#include "support/text.h"

namespace tunesmith {

// A fill leaves the cache dirty, and each line of weights would then wait for another to be written
// back. So half of the filler is also read, piece by piece into one small place.
GpuTimer::GpuTimer(const runtime::Gpu& gpu, runtime::GpuStream& stream)
    : stream_(stream), l2_bytes_(gpu.description().l2_bytes) {
  constexpr int64_t kPieces = 16;
  const int64_t piece = l2_bytes_ / kPieces;
  ExpectOfGpu(filler_.Allocate(gpu.driver(), 2 * l2_bytes_) && stream.Flush());
  for (int64_t index = 0; index < kPieces; ++index)
    ExpectOfGpu(stream.Copy(filler_.data() + l2_bytes_, filler_.data() + index * piece, piece));
  ExpectOfGpu(stream.Record(read_filler_));
}

double GpuTimer::TimeRoughly(const Issue& run) {
  double seconds = 0;
  ExpectOfGpu(stream_.StartClock() && run() && stream_.StopClock(seconds));
  return seconds;
}

GpuTimer::Series GpuTimer::Plan(double rough_seconds, int64_t weight_bytes,
                                int64_t model_bytes) const {
  constexpr double kSeriesSeconds = 1e-3;
  constexpr double kMostRepeats = 64;
  const int repeats = static_cast<int>(
      std::clamp(kSeriesSeconds / std::max(rough_seconds, 1e-9), 1.0, kMostRepeats));
  // Activations need room too, and the larger GPUs keep a line once in each half of their cache.
  const bool stay_cached = model_bytes <= l2_bytes_ / 2;
  if (stay_cached || weight_bytes == 0 || repeats == 1) return {repeats};
  // A copy can serve again once the others have gone through the cache a few times over.
  const int64_t enough = 4 * l2_bytes_ / weight_bytes + 2;
  return {repeats, static_cast<int>(std::min<int64_t>(repeats + 1, enough))};
}

// Emptying the cache also keeps the GPU busy while the host issues the rest, so the clock never
// runs while it waits for the host. A kernel too long to repeat gains little from a warm-up.
double GpuTimer::Time(const Series& series, const Issue& warm_up, const Issue& repeats) {
  ExpectOfGpu(stream_.Fill(filler_.data(), 0, filler_.size()) && stream_.Launch(read_filler_) &&
              (series.repeats == 1 || warm_up()));
  return TimeRoughly(repeats) / series.repeats;
}

void ExpectOfGpu(bool succeeded) {
  if (!succeeded) Fail(Status::kUnavailable, "{}", Printable(runtime::LastError()));
}

}  // namespace tunesmith
