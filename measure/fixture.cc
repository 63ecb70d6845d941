#include "measure/fixture.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "support/accuracy.h"
#include "support/loaded_code.h"

namespace tunesmith {
namespace {

constexpr int64_t kKeptBytes = int64_t{768} << 20;
constexpr int64_t kKeptPackedBytes = int64_t{256} << 20;  // Of the fixture in use.
constexpr int64_t kFewestWithZeros = 256;                 // A zero must not hide a fault.

void Fill(const BufferDescription& description, char* data, uint64_t seed) {
  const auto [dtype, elements, constant, low, high] = description;
  FillRandomly(dtype, data, elements, low, high, seed);
  if (elements < kFewestWithZeros) return;
  std::minstd_rand random(seed);
  if (!IsFloat(dtype)) {
    // Neighbours that are all extreme make the largest sums.
    constexpr int64_t kRun = 8;
    for (int64_t first = 0; first + kRun <= elements; first += kRun) {
      const auto kind = random() % 8;
      if (kind >= 2) continue;
      const double extreme = kind == 0 ? low : high;
      WithStorageType(dtype, [&]<typename T>(T) {
        std::fill_n(reinterpret_cast<T*>(data) + first, kRun, static_cast<T>(extreme));
      });
    }
  } else if (!constant && low < 0 && high > 0) {
    for (int64_t index = 0; index < elements; ++index) {
      if (static_cast<double>(random()) < kShareOfZeros * std::minstd_rand::max())
        std::memset(data + index * SizeOf(dtype), 0, SizeOf(dtype));
    }
  }
}

}  // namespace

PackedOperands::PackedOperands(const Candidate& candidate, Fixture& fixture, runtime::Pool& pool)
    : candidate_(candidate) {
  for (const GuardedBuffer& buffer : fixture.buffers) operands_.push_back(&buffer);
  for (const PackingCode& packing : candidate.packings) {
    packed_.push_back(fixture.Pack(packing, pool));
    operands_[packing.operand] = packed_.back().get();
  }
}

std::string_view PackedOperands::operator[](size_t index) const {
  return {operands_[index]->data(), static_cast<size_t>(operands_[index]->size())};
}

std::vector<void*> PackedOperands::Addresses() const {
  std::vector<void*> addresses(operands_.size());
  std::ranges::transform(operands_, addresses.begin(), &GuardedBuffer::data);
  return addresses;
}

std::shared_ptr<const GuardedBuffer> Fixture::Pack(const PackingCode& packing,
                                                   runtime::Pool& pool) {
  const auto kept =
      std::ranges::find(packings, packing, [](const auto& entry) -> auto& { return entry.first; });
  if (kept != packings.end()) {
    packings.splice(packings.begin(), packings, kept);
    return kept->second;
  }
  int64_t kept_bytes = packing.bytes;
  packings.remove_if(
      [&](const auto& entry) { return (kept_bytes += entry.first.bytes) > kKeptPackedBytes; });
  const auto packed = std::make_shared<GuardedBuffer>(packing.bytes);
  void* const pair[] = {packed->data(), buffers.at(packing.operand).data()};
  const LoadedCode code(packing.code);
  code(pool.Call(pair, nullptr, nullptr));
  packed->MakeReadOnly();
  return packings.emplace_front(packing, packed).second;
}

std::optional<std::string> Fixture::FindMismatch(const char* output) const {
  const BufferDescription& description = problem.buffers[0];
  const double tolerance =
      std::max(KernelTolerance(description.dtype), problem.may_use_tf32 ? kTf32Tolerance : 0);
  return Compare(description.dtype, output, buffers[0].data(), description.elements, tolerance)
      .mismatch;
}

const PackedOperands& Fixture::OperandsOfAnchor(const Candidate& code, runtime::Pool& pool) {
  if (!anchor || anchor->candidate() != code) anchor.emplace(code, *this, pool);
  return *anchor;
}

Fixture& Fixtures::Prepare(const Problem& problem, runtime::Pool& pool) {
  if (!kept_.empty() && kept_.front().problem != problem) kept_.front().packings.clear();
  if (const auto kept = std::ranges::find(kept_, problem, &Fixture::problem); kept != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, kept);
    return kept_.front();
  }
  int64_t kept_bytes = 0;
  kept_.remove_if(
      [&](const Fixture& fixture) { return (kept_bytes += fixture.bytes) > kKeptBytes; });

  Fixture& fixture = kept_.emplace_front();
  fixture.problem = problem;
  for (const BufferDescription& description : problem.buffers) {
    GuardedBuffer& buffer =
        fixture.buffers.emplace_back(description.elements * SizeOf(description.dtype));
    // The anchor keeps a packed copy of each constant.
    fixture.bytes += buffer.size() * (description.constant ? 2 : 1);
    if (fixture.buffers.size() == 1) continue;
    Fill(description, buffer.data(), problem.seed + fixture.buffers.size());
    buffer.MakeReadOnly();
  }
  const GuardedBuffer scratch(problem.reference.scratch_bytes);
  const LoadedCode reference(problem.reference);
  reference(
      pool.Call(PackedOperands({}, fixture, pool).Addresses().data(), nullptr, scratch.data()));
  fixture.buffers[0].MakeReadOnly();
  return fixture;
}

}  // namespace tunesmith
