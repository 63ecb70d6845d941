#include "support/job.h"

namespace tunesmith {
namespace {

constexpr double kSlowestOperationsPerSecond = 2e8;

double SlowestRunSeconds(const Problem& problem) {
  double operations = problem.flops;
  for (const BufferDescription& buffer : problem.buffers)
    operations += 4 * static_cast<double>(buffer.elements);
  return operations / kSlowestOperationsPerSecond;
}

}  // namespace

std::vector<Path> FilesOf(const ModelJob& job) {
  std::vector<Path> files = job.libraries;
  files.push_back(job.inputs);
  return files;
}

double ReferenceTimeLimit(const Job& job) { return 60 + 10 * SlowestRunSeconds(job.problem); }

double CandidateTimeLimit(const Job& job) {
  return job.min_seconds + SlowestRunSeconds(job.problem) * (job.min_runs + 1.0);
}

// The floor is high because the arithmetic in a model's loops is not known beforehand.
double TimeLimit(const ModelJob& job) {
  constexpr double kRunsOfEach = 10;
  const double runs = kRunsOfEach * static_cast<double>(job.libraries.size());
  return 600 + job.seconds + runs * job.flops / kSlowestOperationsPerSecond;
}

}  // namespace tunesmith
