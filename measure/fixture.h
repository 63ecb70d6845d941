#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "measure/guarded_buffer.h"
#include "runtime/pool.h"
#include "support/job.h"

namespace tunesmith {

struct Fixture;

// A fixture's operands as one candidate takes them, with its constants packed.
class PackedOperands {
 public:
  PackedOperands(const Candidate& candidate, Fixture& fixture, runtime::Pool& pool);

  const Candidate& candidate() const { return candidate_; }
  size_t size() const { return operands_.size(); }
  std::string_view operator[](size_t index) const;
  std::vector<void*> Addresses() const;

 private:
  Candidate candidate_;
  std::vector<std::shared_ptr<const GuardedBuffer>> packed_;
  std::vector<const GuardedBuffer*> operands_;
};

// A problem's data and its right result, on the host and read-only.
struct Fixture {
  Problem problem;
  std::deque<GuardedBuffer> buffers;  // The right output, then the inputs.
  int64_t bytes = 0;
  std::optional<PackedOperands> anchor;
  // Many schedules read their weights in the same order. The most recent comes first.
  std::list<std::pair<PackingCode, std::shared_ptr<const GuardedBuffer>>> packings;

  std::shared_ptr<const GuardedBuffer> Pack(const PackingCode& packing, runtime::Pool& pool);

  // Why `output` is wrong, if it is. It started out with every bit set, as the reference's did, so
  // a write into a gap of a strided output shows too.
  std::optional<std::string> FindMismatch(const char* output) const;

  const PackedOperands& OperandsOfAnchor(const Candidate& code, runtime::Pool& pool);
};

// Keeps the fixtures of recent problems.
class Fixtures {
 public:
  // Runs the reference, unless its result is still here.
  Fixture& Prepare(const Problem& problem, runtime::Pool& pool);

 private:
  std::list<Fixture> kept_;  // The most recent first.
};

}  // namespace tunesmith
