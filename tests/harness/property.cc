#include "tests/harness/property.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <sstream>

namespace tunesmith {

void CheckProperty(int cases, const std::function<void()>& property) {
  const char* seed = std::getenv("TUNESMITH_TEST_SEED");
  rc::detail::TestParams parameters;
  parameters.seed =
      std::hash<std::string>()(testing::UnitTest::GetInstance()->current_test_info()->name()) +
      (seed != nullptr ? std::stoull(seed) : 0);
  parameters.maxSuccess = cases;
  const auto result =
      rc::detail::checkTestable([&] { property(); }, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>())
      << "seed " << parameters.seed << ": " << message.str();
}

int64_t Draw(int64_t least, int64_t most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

std::vector<int64_t> DrawList(size_t size, int64_t least, int64_t most) {
  std::vector<int64_t> list(size);
  for (int64_t& item : list) item = Draw(least, most);
  return list;
}

}  // namespace tunesmith
