#include "client/choose_platform.h"

#include <gmock/gmock.h>

namespace tunesmith {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Hardware Native(const std::string& processor, int threads) {
  return {processor, threads, processor};
}

std::optional<Placement> Choose(const PlatformWish& wish, const std::vector<Hardware>& fleet) {
  std::vector<WorkerStatus> workers(fleet.size());
  for (size_t index = 0; index < fleet.size(); ++index)
    workers[index].worker.hardware = fleet[index];
  return ChooseWorkers(wish, workers);
}

TEST(ChoosePlatformTest, ThreadsTellWorkersOfOneProcessorApart) {
  const std::vector fleet = {Native("cpu:znver3", 4), Native("cpu:znver3", 16)};
  EXPECT_THAT([&] { Choose({"cpu"}, fleet); },
              ThrowsMessage<UserError>(HasSubstr("--threads 4 or --threads 16")));
  EXPECT_EQ(Choose({"cpu", 2}, fleet)->hardware, fleet[0]);
  EXPECT_EQ(Choose({"cpu", 8}, fleet)->hardware, fleet[1]);
  EXPECT_EQ(Choose({"cpu", 8}, fleet)->platform, (Platform{"cpu:znver3", 8}));
  EXPECT_FALSE(Choose({"cpu", 32}, fleet));
}

TEST(ChoosePlatformTest, ALevelIsMeasuredOnOneKindOfProcessorThatHasIt) {
  std::vector fleet = {Native("cpu:neoverse-n1", 2), Native("cpu:icelake-server", 2),
                       Native("cpu:znver3", 2), Native("cpu:znver3", 2)};
  EXPECT_EQ(Choose({"cpu:x86-64-v4"}, fleet)->hardware, fleet[1]);
  EXPECT_EQ(Choose({"cpu:x86-64-v3"}, fleet)->hardware, fleet[2]);
  EXPECT_EQ(Choose({"cpu:x86-64-v3"}, fleet)->platform, (Platform{"cpu:x86-64-v3", 2}));
  EXPECT_FALSE(Choose({"cpu:znver2"}, fleet));

  fleet.push_back({"cpu:x86-64-v3", 2, "cpu:haswell"});
  EXPECT_EQ(Choose({"cpu:x86-64-v3"}, fleet)->hardware, fleet.back());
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
