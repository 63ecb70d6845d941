#pragma once

#include <gtest/gtest.h>

#include "tunedb/sqlite_store.h"

namespace tunesmith {

using Mode = SqliteStore::Mode;
using enum Timing;

inline Key MatMulKey(int rows, int threads = 2) {
  return {"matmul(f32[" + std::to_string(rows) + ",64])", "cpu:znver3", threads};
}

inline Trial MakeTrial(int choice, double ratio, Timing timing = kLong,
                       const Key& key = MatMulKey(8)) {
  return {NewId(),
          key,
          "a CPU",
          {"sketch", 1, {{"choice", choice}}},
          {"sketch", 1, {{"choice", 0}}},
          timing,
          {.seconds = 1e-3, .ratio = ratio}};
}

inline std::vector<int64_t> Choices(Store& store, const Key& key,
                                    Neighbours neighbours = Neighbours::kAlways) {
  std::vector<int64_t> choices;
  const std::vector<Record> records = store.Lookup({key}, neighbours).at(0);
  for (const Record& record : records) choices.push_back(record.schedule.decisions.at("choice"));
  return choices;
}

class StoreTest : public testing::Test {
 protected:
  TemporaryFolder folder;
  Path path = folder.path() / "tune.db";
  SqliteStore store{path, Mode::kWrite};
};

}  // namespace tunesmith
