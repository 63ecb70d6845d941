// Plants faults in real kernels, and checks that the child process catches each.

#include <gmock/gmock.h>

#include "compiler/cpu/codegen.h"
#include "compiler/jobs.h"
#include "compiler/sketches/space.h"
#include "measure/local_measurer.h"
#include "support/culprit.h"
#include "tests/harness/execute.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

using testing::HasSubstr;

constexpr int64_t kOutputs = int64_t{13} * 11;

class MeasurerTest : public testing::Test {
 protected:
  Job JobFor(const Program& program) const {
    return {.threads = 2,
            .problem = problem,
            .candidate = BuildCandidate(program, target),
            .anchor = good};
  }

  // Measures the fallback with `fault` after it, and then makes sure that measuring still works.
  Measurement Plant(const std::function<void(LoopBuilder&)>& fault) {
    Program program = space.Lower(space.fallback());
    LoopBuilder loops({}, {});
    fault(loops);
    for (const Statement& statement : std::move(loops).Finish().body)
      program.kernel.body.push_back(statement);
    Measurement result = measurer.Measure(JobFor(program));
    EXPECT_EQ(measurer.Measure(JobFor(space.Lower(space.fallback()))).outcome, Outcome::kOk);
    return result;
  }

  static Expr Output(const Expr& index) { return Load(0, DType::kF32, index); }

  Target target = HostWithLanes(8, 2);
  Model model = DenseModel(13, 40, 11);
  ScheduleSpace space{model.tasks[0].workload, target};
  Problem problem = BuildProblem(model.tasks[0].workload, target, 7);
  Candidate good = BuildCandidate(space.Lower(space.fallback()), target);
  LocalMeasurer measurer;
};

TEST_F(MeasurerTest, ARightCandidateGetsATimeAndARatio) {
  const Measurement result = Plant([](LoopBuilder&) {});
  EXPECT_EQ(result.outcome, Outcome::kOk);
  EXPECT_GT(result.seconds, 0);
  EXPECT_GT(result.ratio, 0);
}

TEST_F(MeasurerTest, OneSlightlyWrongElementIsCaught) {
  const Measurement result =
      Plant([](LoopBuilder& loops) { loops.Store(0, 77, Output(77) + 5e-4); });
  EXPECT_EQ(result.outcome, Outcome::kWrong);
  EXPECT_THAT(result.cause, HasSubstr("element 77"));
}

TEST_F(MeasurerTest, AnUnwrittenOutputIsCaughtAfterARightOne) {
  Program program = space.Lower(space.fallback());
  ASSERT_EQ(measurer.Measure(JobFor(program)).outcome, Outcome::kOk);
  program.kernel.body.clear();
  const Measurement result = measurer.Measure(JobFor(program));
  EXPECT_EQ(result.outcome, Outcome::kWrong);
  EXPECT_THAT(result.cause, HasSubstr("nan"));
}

TEST_F(MeasurerTest, AWritePastTheEndCrashesOnlyTheChild) {
  const Measurement result = Plant([](LoopBuilder& loops) { loops.Store(0, kOutputs, Output(0)); });
  EXPECT_EQ(result.outcome, Outcome::kCrashed);
  EXPECT_THAT(result.cause, HasSubstr("Segmentation fault"));
}

TEST_F(MeasurerTest, ACrashOfTheReferenceOrOfTheAnchorIsNotTheCandidates) {
  const MachineCode illegal{std::string(64, '\xff')};
  const Job right = JobFor(space.Lower(space.fallback()));
  std::map<Culprit, Job> jobs = {{Culprit::kReference, right}, {Culprit::kAnchor, right}};
  jobs[Culprit::kReference].problem.reference = illegal;
  jobs[Culprit::kAnchor].anchor->kernel = illegal;
  for (const auto& [culprit, job] : jobs) {
    const Measurement result = measurer.Measure(job);
    EXPECT_EQ(result.outcome, Outcome::kGivenUp);
    EXPECT_EQ(CulpritOf(result), culprit);
    EXPECT_THAT(result.cause, HasSubstr("crashed"));
  }
  EXPECT_EQ(measurer.Measure(right).outcome, Outcome::kOk);
}

TEST_F(MeasurerTest, AWriteBeforeTheStartIsCaught) {
  EXPECT_EQ(Plant([](LoopBuilder& loops) { loops.Store(0, -1, Output(0)); }).outcome,
            Outcome::kWrong);
}

TEST_F(MeasurerTest, AWriteToAnInputFromAPoolThreadIsCaught) {
  const auto fault = [](LoopBuilder& loops) {
    loops.Parallel(64, [&](const Expr& task) { loops.Store(1, task, Output(0)); });
  };
  EXPECT_EQ(Plant(fault).outcome, Outcome::kCrashed);
}

TEST_F(MeasurerTest, ACandidateTooLargeForMemoryIsAResult) {
  Program program = space.Lower(space.fallback());
  program.kernel.scratch_bytes = int64_t{1} << 60;
  EXPECT_EQ(measurer.Measure(JobFor(program)).outcome, Outcome::kNotBuilt);
}

TEST_F(MeasurerTest, AHangIsEndedAndTheNextCandidateRuns) {
  Program program = space.Lower(space.fallback());
  LoopBuilder loops({}, {});
  loops.For("ever", INT64_MAX, [&](const Expr& i) { loops.Store(0, i % 2, Output(i % 3) + 1); });
  program.kernel.body = std::move(loops).Finish().body;
  LocalMeasurer impatient({.patience = 2});
  EXPECT_EQ(impatient.Measure(JobFor(program)).outcome, Outcome::kTimedOut);
  EXPECT_EQ(impatient.Measure(JobFor(space.Lower(space.fallback()))).outcome, Outcome::kOk);
}

}  // namespace
}  // namespace tunesmith
