#include "scheduler/choose_platform.h"

#include <gmock/gmock.h>

namespace tunesmith {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Hardware Native(const std::string& processor, int threads) {
  return {processor, threads, processor};
}

TEST(ChoosePlatformTest, ThreadsTellWorkersOfOneProcessorApart) {
  const std::vector fleet = {Native("cpu:znver3", 4), Native("cpu:znver3", 16)};
  EXPECT_THAT([&] { ChooseWorkers({"cpu"}, fleet); },
              ThrowsMessage<UserError>(HasSubstr("--threads 4 or --threads 16")));
  EXPECT_EQ(ChooseWorkers({"cpu", 2}, fleet)->hardware, fleet[0]);
  EXPECT_EQ(ChooseWorkers({"cpu", 8}, fleet)->hardware, fleet[1]);
  EXPECT_EQ(ChooseWorkers({"cpu", 8}, fleet)->platform, (Platform{"cpu:znver3", 8}));
  EXPECT_FALSE(ChooseWorkers({"cpu", 32}, fleet));
}

TEST(ChoosePlatformTest, ALevelIsMeasuredOnOneKindOfProcessorThatHasIt) {
  std::vector fleet = {Native("cpu:neoverse-n1", 2), Native("cpu:icelake-server", 2),
                       Native("cpu:znver3", 2), Native("cpu:znver3", 2)};
  EXPECT_EQ(ChooseWorkers({"cpu:x86-64-v4"}, fleet)->hardware, fleet[1]);
  EXPECT_EQ(ChooseWorkers({"cpu:x86-64-v3"}, fleet)->hardware, fleet[2]);
  EXPECT_EQ(ChooseWorkers({"cpu:x86-64-v3"}, fleet)->platform, (Platform{"cpu:x86-64-v3", 2}));
  EXPECT_FALSE(ChooseWorkers({"cpu:znver2"}, fleet));

  fleet.push_back({"cpu:x86-64-v3", 2, "cpu:haswell"});
  EXPECT_EQ(ChooseWorkers({"cpu:x86-64-v3"}, fleet)->hardware, fleet.back());
}

TEST(ChoosePlatformTest, RecordsDecideOnlyIfTheyLeaveOneChoice) {
  const std::vector<Platform> recorded = {{"cpu:haswell", 2}, {"cpu:znver3", 8}};
  EXPECT_THAT([&] { ChooseFromRecords({"cpu"}, recorded); },
              ThrowsMessage<UserError>(HasSubstr("--target cpu:znver3 --threads 8")));
  EXPECT_EQ(ChooseFromRecords({"cpu", 8}, recorded), recorded[1]);
  EXPECT_EQ(ChooseFromRecords({"cpu:znver3"}, {}), (Platform{"cpu:znver3", 1}));
  EXPECT_EQ(ChooseFromRecords({"cpu"}, {}), std::nullopt);
}

}  // namespace
}  // namespace tunesmith
