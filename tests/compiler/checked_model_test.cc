#include "compiler/checked_model.h"

#include <gmock/gmock.h>

#include "compiler/library/library.h"
#include "compiler/targets.h"
#include "scheduler/made_up_inputs.h"
#include "tests/harness/draw_models.h"
#include "tests/harness/property.h"

namespace tunesmith {
namespace {

void RunChecks(const CheckedModel& checked, const Target& target) {
  const TemporaryFolder folder;
  WriteLibrary(checked.model, target, checked.schedules, {folder.path() / "checked.so"});
  LoadedLibrary library(folder.path() / "checked.so", 1);
  library.SetInputs(MakeUpInputs(library.inputs(), [](const auto&) { return true; }));
  library.Run();
}

TEST(CheckedModelTest, RightKernelsPassWithAWitnessAndWithout) {
  CheckProperty(40, [] {
    const Target target = ResolveTarget("cpu");
    const Model model =
        DrawModel(DrawFrom<DrawOperator>({DrawMatMul, DrawConv, DrawSlidingConv, DrawConvTranspose,
                                          DrawDepthwise, DrawPool, DrawNormalization, DrawOther}));
    const Schedules untuned = ChooseSchedules(model, target, {});
    RunChecks(WithChecks(model, target, untuned, DrawFlag() ? &untuned : nullptr), target);
  });
}

TEST(CheckedModelTest, AFaultShowsThroughAConcatenationAndAnyStepBehindIt) {
  const Target target = ResolveTarget("cpu");
  for (const std::string step : {"Relu", "Floor", "ArgMax", "Sign"}) {
    TestGraph graph;
    const ValueRef x = graph.Input({8, 32});
    const ValueRef both = graph.Apply(
        "Concat", {graph.Apply("MatMul", {x, graph.Weights({32, 16})}), graph.Apply("Round", {x})},
        {{"axis", int64_t{1}}});
    const Model model = graph.Finish({graph.Apply(step, {both})});
    CheckedModel checked = WithChecks(model, target, ChooseSchedules(model, target, {}));
    RunChecks(checked, target);

    Stage& product = checked.model.tasks[model.tasks.size()].workload.stages[0];
    ASSERT_EQ(product.reducer, Reducer::kSum);
    product.value = product.value * 1.001;
    EXPECT_THAT([&] { RunChecks(checked, target); },
                testing::ThrowsMessage<UserError>(testing::HasSubstr(kDeparture)))
        << step;
  }
}

}  // namespace
}  // namespace tunesmith
