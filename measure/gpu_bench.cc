#include "measure/gpu_bench.h"

#include <algorithm>
#include <cstring>

#include "runtime/hardware.h"
#include "runtime/last_error.h"
#include "support/arithmetic.h"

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

double OperationsOf(const Problem& problem) {
  double operations = problem.flops;
  for (const BufferDescription& buffer : problem.buffers)
    operations += 4 * static_cast<double>(buffer.elements);
  return operations;
}

}  // namespace

// A candidate with buffers of its own on the GPU, so that none can spoil another's.
class GpuBench::Loaded {
 public:
  Loaded(GpuBench& bench, const PackedOperands& operands)
      : gpu_(bench.gpu_),
        stream_(bench.stream_),
        timer_(*bench.timer_),
        code_(operands.candidate().kernel) {
    Expect(kernel_.Load(gpu_, ImageOf(code_)), Outcome::kNotBuilt);
    for (size_t index = 0; index <= operands.size(); ++index) {
      const int64_t bytes =
          index < operands.size() ? std::ssize(operands[index]) : code_.scratch_bytes;
      runtime::GpuMemory& memory = buffers_.emplace_back();
      Expect(memory.Allocate(gpu_.driver(), bytes + 2 * kMargin), Outcome::kNotBuilt);
      addresses_.push_back(memory.data() + kMargin);
    }
    for (size_t index = 1; index < operands.size(); ++index) {
      Clear(index);
      Expect(
          stream_.Upload(addresses_[index], operands[index].data(), std::ssize(operands[index])));
      if (bench.fixture_->problem.buffers[index].constant) weights_.push_back(index);
    }
  }
  ~Loaded() { stream_.Abandon(); }

  bool Launch(int copy = 0) {
    std::vector<void*> addresses = addresses_;
    for (size_t index = 0; copy > 0 && index < weights_.size(); ++index)
      addresses[weights_[index]] = CopyOf(index, copy);
    return stream_.Launch(kernel_, addresses.data(), std::ssize(addresses), nullptr);
  }

  std::optional<std::string> FindFault(const Fixture& fixture) {
    Clear(0);
    Clear(buffers_.size() - 1);
    std::string output(fixture.buffers[0].size(), '\0');
    std::string margins(2 * kMargin * buffers_.size(), '\0');
    rough_seconds_ = timer_.TimeRoughly([&] { return Launch(); });
    Expect(stream_.Download(output.data(), addresses_[0], std::ssize(output)));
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

  // Of the last FindFault.
  double rough_seconds() const { return rough_seconds_; }

  // Comes once, before Time.
  void Repeat(double rough_seconds, int64_t model_bytes) {
    int64_t weight_bytes = 0;
    for (const size_t operand : weights_) weight_bytes += BytesOf(operand);
    series_ = timer_.Plan(rough_seconds, weight_bytes, model_bytes);
    for (size_t index = 0; series_.copies > 1 && index < weights_.size(); ++index) {
      const size_t operand = weights_[index];
      Expect(
          copies_.emplace_back().Allocate(gpu_.driver(), (series_.copies - 1) * StrideOf(operand)),
          Outcome::kNotBuilt);
      for (int copy = 1; copy < series_.copies; ++copy)
        Expect(stream_.Copy(CopyOf(index, copy), addresses_[operand], BytesOf(operand)));
    }
    Expect(stream_.Flush());
    for (int repeat = 1; repeat <= series_.repeats; ++repeat)
      Expect(Launch(series_.CopyFor(repeat)));
    Expect(stream_.Record(graph_));
    if (series_.repeats > 1) Time();  // A graph's first launch is slow.
  }

  double Time() {
    return timer_.Time(series_, [&] { return Launch(); }, [&] { return stream_.Launch(graph_); });
  }

 private:
  int64_t BytesOf(size_t operand) const { return buffers_[operand].size() - 2 * kMargin; }
  int64_t StrideOf(size_t operand) const { return RoundUp(BytesOf(operand), 256); }
  char* CopyOf(size_t weight, int copy) const {
    return copies_[weight].data() + (copy - 1) * StrideOf(weights_[weight]);
  }

  void Clear(size_t index) {
    Expect(stream_.Fill(buffers_[index].data(), kUnwritten, buffers_[index].size()));
  }

  const runtime::Gpu& gpu_;
  runtime::GpuStream& stream_;
  GpuTimer& timer_;
  const MachineCode code_;
  runtime::GpuKernel kernel_;
  std::deque<runtime::GpuMemory> buffers_;  // The operands, then the scratch.
  std::vector<void*> addresses_;
  std::vector<size_t> weights_;            // The operands that are constant.
  std::deque<runtime::GpuMemory> copies_;  // Of each of those, from the second on.
  double rough_seconds_ = 0;
  GpuTimer::Series series_;
  runtime::GpuGraph graph_;
};

GpuBench::GpuBench(const runtime::Gpu& gpu) : gpu_(gpu) {
  if (!pool_.Start(runtime::UsableCores())) Fail(Status::kUnavailable, "cannot start threads");
  ExpectOfGpu(stream_.Open(gpu.driver()));
  timer_.emplace(gpu, stream_);
}

GpuBench::~GpuBench() = default;

void GpuBench::Prepare(const Job& job) {
  const std::string& image = job.candidate.kernel.bytes;
  const bool runs_here =
      image.size() >= sizeof(GpuImage) &&
      runtime::MissingFeature(static_cast<Isa>(ImageOf(job.candidate.kernel).host_isa)) == nullptr;
  fixture_ = runs_here ? &fixtures_.Prepare(job.problem, pool_) : nullptr;
}

Measurement GpuBench::Measure(const Job& job) {
  if (fixture_ == nullptr) {
    return {Outcome::kNotBuilt,
            "it is not for a GPU on a host like this one: client and worker must both be x86-64, "
            "or both AArch64"};
  }
  stream_.SetPatience(GpuTimeLimit(OperationsOf(job.problem)));
  Measurement result = CheckAndTime(job);
  if (stream_.hung()) return {Outcome::kTimedOut, result.cause};
  stream_.SetPatience(0);
  candidate_.reset();
  anchor_.reset();
  return result;
}

// The check is made twice, since a race need not show in one run.
Measurement GpuBench::CheckAndTime(const Job& job) try {
  candidate_ = std::make_unique<Loaded>(*this, PackedOperands(job.candidate, *fixture_, pool_));
  for (int check = 0; check < 2; ++check) {
    if (std::optional<std::string> fault = candidate_->FindFault(*fixture_))
      return {Outcome::kWrong, *fault};
  }
  // Both are repeated equally often, so that the cost of starting a graph favours neither.
  candidate_->Repeat(candidate_->rough_seconds(), job.model_bytes);
  if (job.anchor) {
    anchor_ = std::make_unique<Loaded>(*this, fixture_->OperandsOfAnchor(*job.anchor, pool_));
    Expect(anchor_->Launch() && stream_.Finish());  // A first launch is slow.
    anchor_->Repeat(candidate_->rough_seconds(), job.model_bytes);
  }
  return TimeAgainstAnchor(
      job, [&] { return candidate_->Time(); }, [&] { return anchor_->Time(); });
} catch (const Failed& failed) {
  return {failed.outcome, failed.cause};
} catch (const UserError& error) {
  return {Outcome::kCrashed, error.what()};
}

double GpuTimeLimit(double operations) {
  constexpr double kSlowestOperationsPerSecond = 1e10;
  return 3 + operations / kSlowestOperationsPerSecond;
}

runtime::GpuDescription DescribeGpu(int ordinal) {
  runtime::GpuDescription gpu;
  ExpectOfGpu(runtime::Describe(runtime::Driver(), ordinal, gpu));
  return gpu;
}

}  // namespace tunesmith
