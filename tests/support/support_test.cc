#include <gtest/gtest.h>

#include <cmath>

#include "support/accuracy.h"
#include "support/files.h"
#include "support/schedule.h"
#include "support/text.h"

namespace tunesmith {
namespace {

bool Right(const std::vector<double>& actual, const std::vector<double>& expected,
           DType dtype = DType::kF32) {
  return !Compare(Tensor::Of(dtype, {std::ssize(actual)}, actual),
                  Tensor::Of(dtype, {std::ssize(expected)}, expected))
              .mismatch;
}

TEST(AccuracyTest, ErrorIsMeasuredAgainstTheLargestFiniteValue) {
  EXPECT_TRUE(Right({100, 0.019}, {100, 0}));
  EXPECT_FALSE(Right({100, 0.021}, {100, 0}));
  EXPECT_FALSE(Right({HUGE_VAL, 1}, {HUGE_VAL, 2}));
  EXPECT_TRUE(Right({9e-8}, {0}));
  EXPECT_FALSE(Right({100.001}, {100}, DType::kF64));
}

TEST(AccuracyTest, ShapesIntegersAndSpecialValuesMatchExactly) {
  EXPECT_FALSE(Right({1, 1}, {1}));
  EXPECT_FALSE(Right({1000001}, {1000000}, DType::kI64));
  EXPECT_TRUE(Right({std::nan(""), -HUGE_VAL}, {std::nan(""), -HUGE_VAL}));
  EXPECT_FALSE(Right({std::nan("")}, {1}));
  EXPECT_FALSE(Right({1}, {std::nan("")}));
  EXPECT_FALSE(Right({HUGE_VAL}, {-HUGE_VAL}));
}

TEST(ScheduleTest, TextRoundTripsAndDamageIsRejected) {
  const Schedule schedule{"window", 3, {{"pixels", 7}, {"channels_outer", 0}}};
  EXPECT_EQ(ToString(schedule), "window/3 channels_outer=0 pixels=7");
  EXPECT_EQ(ParseSchedule(ToString(schedule)), schedule);
  for (const char* text : {"", "window", "window/x", "window/1 pixels", "window/1 a=1 a=2"}) {
    EXPECT_EQ(ParseSchedule(text), std::nullopt) << text;
  }
}

TEST(FilesTest, AFileThatIsNotCommittedLeavesNoTrace) {
  const TemporaryFolder folder;
  WriteFile(folder.path() / "file", "old");
  PendingFile(folder.path() / "file").Append("new");
  EXPECT_EQ(MappedFile(folder.path() / "file").bytes(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(TextTest, NamesStayTextInCommandsAndOnTerminals) {
  EXPECT_EQ(ShellWord("gpu_0/x:0=1x3"), "gpu_0/x:0=1x3");
  EXPECT_EQ(ShellWord("it's $(x)"), "'it'\\''s $(x)'");
  EXPECT_EQ(Quoted("a\x1b[2J"), "\"a\\x1b[2J\"");
}

}  // namespace
}  // namespace tunesmith
