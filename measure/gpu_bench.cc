#include "measure/gpu_bench.h"

#include <algorithm>
#include <cstring>

#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using runtime::GpuImage;

// A GPU has no guard pages. Beside each buffer are bytes that are NaN to read, and show a write.
constexpr int64_t kMargin = 4096;
constexpr unsigned char kUnwritten = 0xff;

// Unwinds to Measure.
struct Failed {
  Outcome outcome;
  std::string cause = runtime::LastError();
};

void Expect(bool succeeded, Outcome otherwise = Outcome::kCrashed) {
  if (!succeeded) throw Failed{otherwise};
}

const GpuImage& ImageOf(const MachineCode& code) {
  if (code.bytes.size() < sizeof(GpuImage)) throw Failed{Outcome::kNotBuilt, "it is not for a GPU"};
  return *reinterpret_cast<const GpuImage*>(code.bytes.data());
}

}  // namespace

// A candidate with buffers of its own on the GPU, so that none can spoil another's.
class GpuBench::Loaded {
 public:
  Loaded(const runtime::Gpu& gpu, runtime::GpuStream& stream, const PackedOperands& operands)
      : stream_(stream) {
    const MachineCode& code = operands.candidate().kernel;
    Expect(kernel_.Load(gpu, ImageOf(code)), Outcome::kNotBuilt);
    for (size_t index = 0; index <= operands.size(); ++index) {
      const int64_t bytes =
          index < operands.size() ? std::ssize(operands[index]) : code.scratch_bytes;
      runtime::GpuMemory& memory = buffers_.emplace_back();
      Expect(memory.Allocate(gpu.driver(), bytes + 2 * kMargin), Outcome::kNotBuilt);
      addresses_.push_back(memory.data() + kMargin);
    }
    for (size_t index = 1; index < operands.size(); ++index) {
      Clear(index);
      Expect(stream.Upload(addresses_[index], operands[index].data(), std::ssize(operands[index])));
    }
  }
  ~Loaded() { stream_.Abandon(); }

  bool Launch() {
    return stream_.Launch(kernel_, addresses_.data(), std::ssize(addresses_), nullptr);
  }

  std::optional<std::string> FindFault(const Fixture& fixture) {
    Clear(0);
    Clear(buffers_.size() - 1);
    std::string output(fixture.buffers[0].size(), '\0');
    std::string margins(2 * kMargin * buffers_.size(), '\0');
    Expect(Launch() && stream_.Download(output.data(), addresses_[0], std::ssize(output)));
    for (char* next = margins.data(); const runtime::GpuMemory& memory : buffers_) {
      for (const int64_t offset : {int64_t{0}, memory.size() - kMargin})
        Expect(
            stream_.Download(std::exchange(next, next + kMargin), memory.data() + offset, kMargin));
    }
    Expect(stream_.Finish());
    if (margins.find_first_not_of(static_cast<char>(kUnwritten)) != std::string::npos)
      return "it wrote outside a buffer";
    return fixture.FindMismatch(output.data());
  }

 private:
  void Clear(size_t index) {
    Expect(stream_.Fill(buffers_[index].data(), kUnwritten, buffers_[index].size()));
  }

  runtime::GpuStream& stream_;
  runtime::GpuKernel kernel_;
  std::deque<runtime::GpuMemory> buffers_;  // The operands, then the scratch.
  std::vector<void*> addresses_;
};

GpuBench::GpuBench(const runtime::Gpu& gpu) : gpu_(gpu) {
  if (!pool_.Start(runtime::UsableCores())) Fail(Status::kUnavailable, "cannot start threads");
  ExpectOfGpu(stream_.Open(gpu.driver()) &&
              filler_.Allocate(gpu.driver(), int64_t{2} * gpu.description().l2_bytes));
}

void GpuBench::Prepare(const Job& job) {
  const std::string& image = job.candidate.kernel.bytes;
  const bool runs_here =
      image.size() >= sizeof(GpuImage) &&
      runtime::MissingFeature(static_cast<Isa>(ImageOf(job.candidate.kernel).host_isa)) == nullptr;
  fixture_ = runs_here ? &fixtures_.Prepare(job.problem, pool_) : nullptr;
}

// The check is made twice, since a race need not show in one run.
Measurement GpuBench::Measure(const Job& job) try {
  if (fixture_ == nullptr) {
    return {Outcome::kNotBuilt,
            "it is not for a GPU on a host like this one: client and worker must both be x86-64, "
            "or both AArch64"};
  }
  const PackedOperands operands(job.candidate, *fixture_, pool_);
  Loaded candidate(gpu_, stream_, operands);
  for (int check = 0; check < 2; ++check) {
    if (std::optional<std::string> fault = candidate.FindFault(*fixture_))
      return {Outcome::kWrong, *fault};
  }
  std::optional<Loaded> anchor;
  if (job.anchor) {
    anchor.emplace(gpu_, stream_, fixture_->OperandsOfAnchor(*job.anchor, pool_));
    Expect(anchor->Launch());  // A first launch is slow.
  }
  return TimeAgainstAnchor(
      job, [&] { return TimeCold([&] { return candidate.Launch(); }); },
      [&] { return TimeCold([&] { return anchor->Launch(); }); });
} catch (const Failed& failed) {
  return {failed.outcome, failed.cause};
} catch (const UserError& error) {
  return {Outcome::kCrashed, error.what()};
}

// The fill also keeps the GPU busy while the host issues the rest, so no launch waits for the host.
double GpuBench::TimeCold(const std::function<bool()>& issue) {
  double seconds = 0;
  ExpectOfGpu(stream_.Fill(filler_.data(), 0, filler_.size()) && stream_.StartClock() && issue() &&
              stream_.StopClock(seconds));
  return seconds;
}

void ExpectOfGpu(bool succeeded) {
  if (!succeeded) Fail(Status::kUnavailable, "{}", Printable(runtime::LastError()));
}

runtime::GpuDescription DescribeGpu(int ordinal) {
  runtime::GpuDescription gpu;
  ExpectOfGpu(runtime::Describe(runtime::Driver(), ordinal, gpu));
  return gpu;
}

}  // namespace tunesmith
