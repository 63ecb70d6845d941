#include <gtest/gtest.h>

#include "compiler/choose_schedules.h"
#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "measure/loaded_library.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

// The elements of a table from 1 to 4 at an index, as often as a count says.
TEST(SessionTest, OutlivesFailedRunsAndOutputsThatGrowAndShrink) {
  TestGraph graph;
  const ValueRef index = graph.Input({2}, DType::kI64);
  const ValueRef picked = graph.Apply("Gather", {TestGraph::Integers({1, 2, 3, 4}), index});
  const Model model = graph.Finish({graph.Apply("Tile", {picked, graph.Input({1}, DType::kI64)})});
  const Target target = ResolveTarget("cpu");
  const TemporaryFolder folder;
  WriteLibrary(model, target, ChooseSchedules(model, target, {}), {folder.path() / "model.so"});
  LoadedLibrary library(folder.path() / "model.so", 1);
  const auto run = [&](int64_t at, int64_t count) {
    library.SetInputs(
        {Tensor::Of(DType::kI64, {2}, Dims{at, at}), Tensor::Of(DType::kI64, {1}, Dims{count})});
    library.Run();
    return library.Outputs()[0].ToVector<int64_t>();
  };
  for (const int64_t count : {3, 100'000, 0, 7}) {
    EXPECT_EQ(run(-2, count), Dims(2 * count, 3));
    EXPECT_THROW(run(4, count), UserError);
    EXPECT_THROW(run(0, -1), UserError);
  }
}

}  // namespace
}  // namespace tunesmith
