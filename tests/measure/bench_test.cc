#include "measure/bench.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace tunesmith {
namespace {

struct Timed {
  double ratio;
  size_t runs;
};

// Against an anchor of a millisecond. The last of the candidate's times repeats.
Timed Time(const std::vector<double>& milliseconds) {
  const Job job{.anchor = Candidate(), .min_runs = 5, .min_seconds = 0, .give_up_ratio = 1.2};
  size_t runs = 0;
  const auto candidate = [&] {
    return 1e-3 * milliseconds[std::min(runs++, milliseconds.size() - 1)];
  };
  const double ratio = TimeAgainstAnchor(job, candidate, [] { return 1e-3; }).ratio;
  return {ratio, runs};
}

TEST(BenchTest, OneInterruptedRunDoesNotCondemnACandidate) {
  EXPECT_NEAR(Time({2.8, 0.9}).ratio, 0.9, 1e-9);
}

TEST(BenchTest, AClearLoserGetsTwoTurnsAndAHopelessOneOnlyOne) {
  EXPECT_EQ(Time({2.8}).runs, 2);
  EXPECT_EQ(Time({20}).runs, 1);
}

}  // namespace
}  // namespace tunesmith
