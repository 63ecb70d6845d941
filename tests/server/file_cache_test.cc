#include "server/file_cache.h"

#include <gmock/gmock.h>

#include "proto/protocol.h"
#include "proto/sha256.h"

namespace tunesmith {
namespace {

std::string HashOf(const std::string& content) { return Sha256().Add(content).Finish(); }

auto Put(FileCache& cache, const std::string& content) {
  return cache.Receive(HashOf(content), std::ssize(content), [&] { return content; });
}

TEST(FileCacheTest, TheLeastRecentlyUsedFileMakesRoomUnlessItIsHeld) {
  FileCache cache(12);
  const auto held = Put(cache, "held");
  Put(cache, "used");
  Put(cache, "idle");
  cache.Find(HashOf("used"));
  Put(cache, "next");
  EXPECT_EQ(cache.Find(HashOf("idle")), nullptr);
  EXPECT_NE(cache.Find(HashOf("used")), nullptr);
  EXPECT_THROW(Put(cache, "too large"), RpcError);
  EXPECT_EQ(MappedFile(held->path()).bytes(), "held");
}

TEST(FileCacheTest, ATransferThatFailsLeavesNothing) {
  FileCache cache;
  for (const char* chunk : {"", "abd", "abcd"})
    EXPECT_THROW(cache.Receive(HashOf("abc"), 3, [&] { return chunk; }), RpcError) << chunk;
  EXPECT_EQ(cache.Find(HashOf("abc")), nullptr);
  EXPECT_EQ(cache.bytes(), 0);
}

}  // namespace
}  // namespace tunesmith
