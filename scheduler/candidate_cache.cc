#include "scheduler/candidate_cache.h"

#include "compiler/cpu/codegen.h"
#include "compiler/jobs.h"

namespace tunesmith {
namespace {

// The lock is not held during `make`, so two threads may both make one value.
template <typename Map>
Map::mapped_type FindOrMake(std::mutex& mutex, Map& map, const typename Map::key_type& key,
                            const auto& make) {
  if (const std::lock_guard lock(mutex); map.contains(key)) return map.at(key);
  typename Map::mapped_type value = make();
  const std::lock_guard lock(mutex);
  return map[key] = std::move(value);
}

}  // namespace

Candidate CandidateCache::Get(const Schedule& schedule) {
  const auto compile_packing = [&](const Kernel& kernel) {
    return FindOrMake(mutex_, packings_, ToString(kernel),
                      [&] { return GenerateCode(kernel, target_); });
  };
  return FindOrMake(mutex_, candidates_, schedule, [&] {
    return BuildCandidate(space_.Lower(schedule), target_, compile_packing);
  });
}

void CandidateCache::Forget(const Schedule& schedule) {
  const std::lock_guard lock(mutex_);
  candidates_.erase(schedule);
}

}  // namespace tunesmith
