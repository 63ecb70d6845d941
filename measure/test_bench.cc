#include "measure/test_bench.h"

#include <algorithm>
#include <cstring>

#include "support/accuracy.h"
#include "support/arithmetic.h"
#include "support/loaded_code.h"
#include "support/stopwatch.h"

namespace tunesmith {
namespace {

constexpr int64_t kKeptBytes = int64_t{768} << 20;
constexpr size_t kMaxRuns = 200;

using Buffers = std::deque<GuardedBuffer>;

std::string_view BytesOf(const GuardedBuffer& buffer) {
  return {buffer.data(), static_cast<size_t>(buffer.size())};
}

}  // namespace

// A candidate that is ready to be called: its code in memory, and its constants packed.
class TestBench::Loaded {
 public:
  Loaded(const Candidate& source, const Buffers& originals, runtime::Pool& pool)
      : source_(source), kernel_(source.kernel) {
    for (const GuardedBuffer& buffer : originals) operands_.push_back(&buffer);
    for (const PackingCode& packing : source.packings) {
      GuardedBuffer& packed = packed_.emplace_back(packing.bytes);
      void* const buffers[] = {packed.data(), originals.at(packing.operand).data()};
      const LoadedCode pack(packing.code);
      pack(pool.Call(buffers, nullptr, nullptr));
      packed.MakeReadOnly();
      operands_[packing.operand] = &packed;
    }
  }

  const Candidate& source() const { return source_; }
  const GuardedBuffer& operand(size_t index) const { return *operands_[index]; }

  std::vector<void*> Arguments() const {
    std::vector<void*> arguments(operands_.size());
    std::ranges::transform(operands_, arguments.begin(), &GuardedBuffer::data);
    return arguments;
  }

  void Run(runtime::Pool& pool, const std::vector<void*>& arguments, void* scratch) const {
    kernel_(pool.Call(arguments.data(), nullptr, scratch));
  }

 private:
  Candidate source_;
  LoadedCode kernel_;
  Buffers packed_;
  std::vector<const GuardedBuffer*> operands_;
};

struct TestBench::Fixture {
  Problem problem;
  Buffers buffers;  // The right output, then the inputs.
  int64_t bytes = 0;
  std::optional<Loaded> anchor;
};

TestBench::TestBench(int threads, const CacheSizes& caches)
    : threads_(threads), caches_(pool_, threads, caches) {
  if (!pool_.Start(threads)) Fail(Status::kUnavailable, "cannot start {} threads", threads);
}

TestBench::~TestBench() = default;

void TestBench::Prepare(const Job& job) {
  if (const auto kept = std::ranges::find(fixtures_, job.problem, &Fixture::problem);
      kept != fixtures_.end()) {
    return fixtures_.splice(fixtures_.begin(), fixtures_, kept);
  }
  int64_t kept_bytes = 0;
  fixtures_.remove_if(
      [&](const Fixture& fixture) { return (kept_bytes += fixture.bytes) > kKeptBytes; });

  Fixture& fixture = fixtures_.emplace_front();
  fixture.problem = job.problem;
  for (const BufferDescription& description : job.problem.buffers) {
    GuardedBuffer& buffer =
        fixture.buffers.emplace_back(description.elements * SizeOf(description.dtype));
    // The anchor keeps a packed copy of each constant.
    fixture.bytes += buffer.size() * (description.constant ? 2 : 1);
    if (fixture.buffers.size() == 1) continue;
    FillRandomly(description.dtype, buffer.data(), description.elements, description.low,
                 description.high, job.problem.seed + fixture.buffers.size());
    buffer.MakeReadOnly();
  }
  const Loaded reference({job.problem.reference}, fixture.buffers, pool_);
  const GuardedBuffer scratch(job.problem.reference.scratch_bytes);
  reference.Run(pool_, reference.Arguments(), scratch.data());
  fixture.buffers[0].MakeReadOnly();
}

Measurement TestBench::Measure(const Job& job) try {
  Fixture& fixture = fixtures_.front();
  const Loaded candidate(job.candidate, fixture.buffers, pool_);
  if (std::optional<std::string> fault = FindFault(fixture, candidate))
    return {Outcome::kWrong, *fault};
  if (job.anchor && (!fixture.anchor || fixture.anchor->source() != *job.anchor)) {
    fixture.anchor.emplace(*job.anchor, fixture.buffers, pool_);
  }
  return Time(job, fixture, candidate);
} catch (const std::bad_alloc&) {
  return {Outcome::kNotBuilt, "its buffers do not fit in memory"};
}

// Gaps in a strided output are unwritten in the reference's too, so a write into one shows.
std::optional<std::string> TestBench::FindFault(const Fixture& fixture, const Loaded& candidate) {
  const GuardedBuffer output(fixture.buffers[0].size());
  const GuardedBuffer scratch(candidate.source().kernel.scratch_bytes);
  std::vector<void*> arguments = candidate.Arguments();
  arguments[0] = output.data();
  candidate.Run(pool_, arguments, scratch.data());
  if (output.Underrun() || scratch.Underrun()) return "it wrote before the start of a buffer";
  const BufferDescription& description = fixture.problem.buffers[0];
  return Compare(description.dtype, output.data(), fixture.buffers[0].data(), description.elements,
                 KernelTolerance(description.dtype))
      .mismatch;
}

Measurement TestBench::Time(const Job& job, const Fixture& fixture, const Loaded& candidate) {
  // Activations and scratch move to an arena like a session's, with its alignment and page size.
  const std::vector<BufferDescription>& descriptions = job.problem.buffers;
  std::vector<int64_t> offsets = {0};
  for (size_t index = 0; index < descriptions.size(); ++index) {
    const int64_t bytes = descriptions[index].constant ? 0 : fixture.buffers[index].size();
    offsets.push_back(offsets.back() + RoundUp(bytes, runtime::kAlignment));
  }
  const int64_t scratch_bytes = std::max(job.candidate.kernel.scratch_bytes,
                                         job.anchor ? job.anchor->kernel.scratch_bytes : 0);
  if (!arena_.Reserve(offsets.back() + scratch_bytes)) throw std::bad_alloc();
  std::memset(arena_.data() + offsets.back(), 0, scratch_bytes);
  std::vector<std::string_view> inputs;
  for (size_t index = 0; index < descriptions.size(); ++index) {
    if (descriptions[index].constant) continue;
    const std::string_view bytes = BytesOf(fixture.buffers[index]);
    std::ranges::copy(bytes, arena_.data() + offsets[index]);
    if (index > 0) inputs.emplace_back(arena_.data() + offsets[index], bytes.size());
  }

  const auto run_once = [&](const Loaded& loaded) {
    std::vector<void*> arguments = loaded.Arguments();
    std::vector<std::string_view> weights;
    for (size_t index = 0; index < descriptions.size(); ++index) {
      if (descriptions[index].constant) {
        weights.push_back(BytesOf(loaded.operand(index)));
      } else {
        arguments[index] = arena_.data() + offsets[index];
      }
    }
    caches_.Establish(weights, inputs, job.model_bytes);
    const Stopwatch watch;
    loaded.Run(pool_, arguments, arena_.data() + offsets.back());
    return std::max(watch.Seconds(), 1e-9);
  };

  std::vector<double> times;
  std::vector<double> ratios;
  const Stopwatch total;
  do {
    // Each goes first in turn, so that neither gains from its place.
    const bool anchor_first = times.size() % 2 == 0;
    double anchor_seconds = job.anchor && anchor_first ? run_once(*fixture.anchor) : 0;
    times.push_back(run_once(candidate));
    if (job.anchor && !anchor_first) anchor_seconds = run_once(*fixture.anchor);
    ratios.push_back(job.anchor ? times.back() / anchor_seconds : 1);
  } while (std::ranges::min(ratios) < job.give_up_ratio && times.size() < kMaxRuns &&
           (times.size() < job.min_runs || total.Seconds() < job.min_seconds));
  return {.seconds = Median(times), .ratio = Median(ratios)};
}

}  // namespace tunesmith
