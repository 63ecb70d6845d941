#include "proto/convert.h"

#include <gtest/gtest.h>
#include <tunesmith/v1/tuning.pb.h>

#include "proto/address.h"

namespace tunesmith {
namespace {

TEST(ConvertTest, AJobArrivesWhole) {
  const Job job{
      .threads = 3,
      .problem = {{{DType::kF32, 5}, {DType::kI64, 7, true, -1, 2}}, {"\xff ref", 1, 64}, 9, 1e6},
      .candidate = {{"kernel", 2, 128}, {{1, 56, {"pack", 3}}}},
      .anchor = Candidate{{"anchor", 4}},
      .model_bytes = 1 << 20,
      .min_runs = 6,
      .min_seconds = 0.25,
      .give_up_ratio = 1.5};
  const auto fields = [](const Job& of) {
    return std::tie(of.threads, of.problem, of.candidate, of.anchor, of.model_bytes, of.min_runs,
                    of.min_seconds, of.give_up_ratio);
  };
  const Job arrived = FromProto(ToProto(job));
  EXPECT_TRUE(fields(arrived) == fields(job));
}

TEST(ConvertTest, ACauseMayBeAnyBytesOfAnyLength) {
  v1::Measurement message;
  ASSERT_TRUE(message.ParseFromString(
      ToProto(Measurement{Outcome::kCrashed, std::string(1 << 20, '\xff')}).SerializeAsString()));
  EXPECT_EQ(FromProto(message).outcome, Outcome::kCrashed);
  EXPECT_TRUE(FromProto(message).cause.starts_with("\xff\xff"));
}

TEST(AddressTest, LoopbackIsWhatNoNameServerCanMove) {
  for (const char* text : {"localhost:1", "127.0.0.1:1", "127.8.9.1:1", "[::1]:1"})
    EXPECT_TRUE(IsLoopback(ParseAddress("--server", text))) << text;
  for (const char* text : {"0.0.0.0:1", "[::]:1", "127.0.0.1.example:1", "localhost.example:1"})
    EXPECT_FALSE(IsLoopback(ParseAddress("--server", text))) << text;
}

}  // namespace
}  // namespace tunesmith
