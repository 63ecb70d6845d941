// Holds paired products to the accuracy of plain ones, on data that strains them.

#include <gtest/gtest.h>

#include <cmath>

#include "compiler/sketches/space.h"
#include "compiler/with_numerics.h"
#include "support/accuracy.h"
#include "tests/harness/execute.h"
#include "tests/harness/property.h"
#include "tests/harness/test_graph.h"

namespace tunesmith {
namespace {

// The name only tunes the order of this machine's instructions.
Target WithAdders(int lanes, int threads) {
  Target target = HostWithLanes(lanes, threads);
  target.name = "cpu:znver3";
  return target;
}

class PairedTest : public testing::Test {
 protected:
  static constexpr int64_t kRows = 23;
  static constexpr int64_t kDepth = 256;
  static constexpr int64_t kColumns = 101;

  void SetUp() override {
    if (target.isa == Isa::kNeon) GTEST_SKIP() << "no Arm target has this sketch";
  }

  float& a(int64_t row, int64_t k) {
    return reinterpret_cast<float*>(inputs[0].data())[row * kDepth + k];
  }
  float& b(int64_t k, int64_t column) {
    return reinterpret_cast<float*>(inputs[1].data())[k * kColumns + column];
  }

  std::vector<float> Run(const Program& program) const {
    return Execute(workload, program, target, inputs).ToVector<float>();
  }
  std::vector<float> Paired() const {
    const ScheduleSpace space(workload, target);
    const Schedule wanted{
        "paired",
        1,
        {{"rows", 4}, {"vectors", 2}, {"slice", 128}, {"row_block", 3}, {"column_block", 2}}};
    return Run(space.Lower(space.Adapt(wanted).value()));
  }

  // Judges each row, and each column, by its own size.
  void ExpectRight() const {
    const std::vector<float> actual = Paired();
    const std::vector<float> expected = Run({LowerReference(workload, 1)});
    const auto expect_line = [&](int64_t first, int64_t stride, int64_t count) {
      std::vector<float> ours;
      std::vector<float> theirs;
      for (int64_t index = 0; index < count; ++index) {
        ours.push_back(actual[first + index * stride]);
        theirs.push_back(expected[first + index * stride]);
      }
      EXPECT_EQ(
          Compare(DType::kF32, ours.data(), theirs.data(), count, KernelTolerance(DType::kF32))
              .mismatch,
          std::nullopt)
          << "from " << first << " by " << stride;
    };
    for (int64_t row = 0; row < kRows; ++row) expect_line(row * kColumns, 1, kColumns);
    for (int64_t column = 0; column < kColumns; ++column) expect_line(column, kColumns, kRows);
  }

  Target target = WithAdders(8, 2);
  Workload workload = DenseModel(kRows, kDepth, kColumns).tasks[0].workload;
  std::vector<Tensor> inputs = RandomInputs(workload, 1);
};

TEST_F(PairedTest, IsRightAtAnyShapeAndSchedule) {
  CheckProperty(12, [] {
    const Target drawn = WithAdders(DrawFrom<int>({8, 16}), static_cast<int>(Draw(1, 3)));
    TestGraph graph;
    const int64_t depth = 32 * DrawFrom<int64_t>({3, 4, 7, 12, 40});
    const int64_t columns = Draw(96, 150);
    const ValueRef x = graph.Apply("Transpose", {graph.Input({1, Draw(8, 11), Draw(8, 11), depth})},
                                   {{"perm", Dims{0, 3, 1, 2}}});
    const ValueRef y =
        graph.Apply("Conv", {x, graph.Weights({columns, depth, 1, 1}), graph.Weights({columns})},
                    {{"strides", DrawList(2, 1, 2)}});
    const Workload layer = graph.Finish({graph.Apply("Relu", {y})}).tasks[0].workload;
    std::vector<Tensor> data = RandomInputs(layer, 1);
    // That row is redone.
    if (DrawFlag()) reinterpret_cast<float*>(data[0].data())[0] = std::nanf("");

    const ScheduleSpace space(layer, drawn);
    Check(space.Adapt({"paired"}).has_value(), "it does not fit " + layer.key);
    Random random(Draw(0, 1 << 30));
    Schedule schedule;
    while (schedule.sketch != "paired") schedule = space.Sample(random);
    const auto mismatch = Compare(Execute(layer, space.Lower(schedule), drawn, data),
                                  Execute(layer, {LowerReference(layer, 1)}, drawn, data))
                              .mismatch;
    Check(!mismatch, ToString(schedule) + ": " + mismatch.value_or(""));
  });
}

TEST_F(PairedTest, RowsAndColumnsOfAnySizeKeepTheirDigits) {
  for (int64_t k = 0; k < kDepth; ++k) {
    for (int64_t row = 0; row < kRows; ++row)
      a(row, k) *= std::pow(10.0F, static_cast<float>(row % 13 - 4));
    for (int64_t column = 0; column < kColumns; ++column)
      b(k, column) *= std::pow(10.0F, static_cast<float>(column % 17 - 6));
  }
  ExpectRight();
}

TEST_F(PairedTest, OutliersThatTheWeightsIgnoreLeaveNoTrace) {
  for (int64_t column = 0; column < kColumns; ++column) b(0, column) = b(8, column) = 0;
  for (int64_t row = 0; row < kRows; row += 2)
    a(row, 0) = a(row, 8) = std::pow(3.0F, static_cast<float>(row));
  ExpectRight();
}

TEST_F(PairedTest, AColumnIsRightThatIgnoresWhatTheOthersRead) {
  for (int64_t row = 0; row < kRows; ++row) a(row, 3) = 1e6F * static_cast<float>(row + 1);
  b(3, 40) = 0;
  ExpectRight();
}

TEST_F(PairedTest, LargeWeightsOnSilentChannelsLeaveNoTrace) {
  for (int64_t row = 0; row < kRows; ++row) a(row, 1) = a(row, 9) = 0;
  float weight = 1;
  for (int64_t column = 0; column < kColumns; column += 9)
    b(1, column) = b(9, column) = weight *= 4;
  ExpectRight();
}

TEST_F(PairedTest, ZerosGiveZeros) {
  for (int64_t k = 0; k < kDepth; ++k) a(5, k) = b(k, 17) = 0;
  const std::vector<float> results = Paired();
  for (int64_t column = 0; column < kColumns; ++column)
    EXPECT_EQ(results[5 * kColumns + column], 0);
  for (int64_t row = 0; row < kRows; ++row) EXPECT_EQ(results[row * kColumns + 17], 0);
  ExpectRight();
}

TEST_F(PairedTest, WhatIsNotFiniteStaysInItsRowOrColumn) {
  for (int64_t k = 0; k < kDepth; ++k) a(7, k) = 0;
  b(8, 30) = -HUGE_VALF;
  ExpectRight();
  a(2, 0) = HUGE_VALF;
  a(11, 100) = std::nanf("");
  ExpectRight();
}

TEST_F(PairedTest, TheEndsOfTheRangeAreRight) {
  for (int64_t k = 0; k < kDepth; ++k) {
    a(1, k) *= 3e38F;
    a(2, k) *= 1e-30F;
    for (int64_t column = 0; column < kColumns; ++column) b(k, column) *= 1e-3F;
  }
  ExpectRight();
}

TEST_F(PairedTest, IsBarredWithWinogradsMethod) {
  const Model model = WithNumerics(DenseModel(kRows, kDepth, kColumns), {.may_transform = false});
  EXPECT_FALSE(ScheduleSpace(model.tasks[0].workload, target).Adapt({"paired"}));
}

}  // namespace
}  // namespace tunesmith
