#pragma once

#include <bit>
#include <cstring>
#include <functional>
#include <span>
#include <type_traits>
#include <utility>

#include "tests/cuda/stand_in/ptx/program.h"
#include "tests/cuda/stand_in/ptx/write_log.h"
#include "tests/cuda/stand_in/status.h"

// What instructions work on. A handler does a whole warp's work in loops that vectorise.

namespace stand_in::ptx {

using Mask = uint32_t;
constexpr Mask kWholeWarp = ~0U;

// What memory and registers hold before they are written: as a float of any type, NaN.
constexpr char kPoison = '\xff';

template <typename T>
using Lanes = std::array<T, kWarpSize>;

// How a register holds a T. Whatever is narrower than 32 bits is extended.
template <typename T>
using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

template <typename T>
T FromBits(Bits<T> bits) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<T>(bits);
  return static_cast<T>(bits);
}

template <typename T>
Bits<T> ToBits(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<Bits<T>>(value);
  return static_cast<Bits<T>>(value);
}

// Ends the launch.
struct Fault {
  Status status;
  const char* cause;
  int lane;
  std::string_view text;
};

struct Counts {
  long long mma = 0;
  long long bank_conflicts = 0;
};

struct Launch {
  const Program* program;
  unsigned blocks;
  unsigned threads;
  unsigned dynamic_shared_bytes;
  std::string parameters;
  std::function<char*(uint64_t address, size_t bytes)> find_global;  // Or null.
  bool backwards = false;
  bool counts_bank_conflicts = false;
};

// What the warps of a block have in common.
struct ThreadBlock {
  const Launch& launch;
  Counts& counts;
  std::vector<char> shared;
  WriteLog shared_writes;   // Since the last barrier.
  WriteLog global_writes;   // Since the launch began.
  uint32_t votes_cast = 0;  // For the coming barrier.
  uint32_t votes = 0;       // At the last one.
};

// A cp.async that has not arrived.
struct PendingCopy {
  char* to;
  std::array<char, 16> data;
  uint8_t bytes;
  uint8_t lane;
  uint32_t group;
};

struct Warp {
  struct alignas(64) Row {
    Lanes<uint32_t> lanes;
  };

  ThreadBlock& block;
  std::vector<Row> rows;
  std::vector<char> local;  // Lane after lane.
  int number = 0;
  Mask active = kWholeWarp;
  std::vector<PendingCopy> copies;
  Lanes<uint32_t> committed_groups{};
  Lanes<std::array<char, 32>> spoilt{};  // What a lane reads in place of memory that it races for.

  // A write that the warp has synchronised on is the whole warp's.
  WriteLog::Writer AsWriter(int lane) const { return AsWriter() + 1 + lane; }
  WriteLog::Writer AsWriter() const { return 1 + number * (kWarpSize + 1); }

  template <typename T = uint32_t>
  const Lanes<Bits<T>>& Read(Register from) const {
    return *reinterpret_cast<const Lanes<Bits<T>>*>(&rows[from]);
  }

  // Changes only the active lanes.
  template <typename B>
  void Write(Register to, const Lanes<B>& values) {
    auto& lanes = *reinterpret_cast<Lanes<B>*>(&rows[to]);
    if (active != kWholeWarp) return Blend(lanes, values);
    for (int lane = 0; lane < kWarpSize; ++lane) lanes[lane] = values[lane];
  }

  template <typename B>
  void Fill(Register to, B value) {
    Lanes<B> values;
    values.fill(value);
    Write(to, values);
  }

  bool IsActive(int lane) const { return (active >> lane & 1) != 0; }

  // The active lanes for which a predicate holds.
  Mask Where(Register predicate) const {
    Mask mask = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) mask |= (Read(predicate)[lane] & 1) << lane;
    return mask & active;
  }

  // For work whose order among the lanes can show, but is not defined.
  template <typename Work>
  void ForActiveLanes(const Work& work) const {
    const int flip = block.launch.backwards ? kWarpSize - 1 : 0;
    for (int turn = 0; turn < kWarpSize; ++turn) {
      if (IsActive(turn ^ flip)) work(turn ^ flip);
    }
  }

 private:
  template <typename B>
  [[gnu::noinline]] void Blend(Lanes<B>& __restrict lanes, const Lanes<B>& values) const {
    const B mask = active;
    for (B lane = 0; lane < kWarpSize; ++lane)
      lanes[lane] ^= (lanes[lane] ^ values[lane]) & (0 - (mask >> lane & 1));
  }
};

// The handler that applies a scalar function. It runs for idle lanes too, so it must not trap.
template <auto kFunction>
[[gnu::flatten]] void EachLane(Warp& warp, const Instruction& instruction) {
  [&]<typename Result, typename... Args>(Result (*)(Args...)) {
    [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      Lanes<Bits<Result>> results;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        results[lane] = ToBits(
            kFunction(FromBits<Args>(warp.Read<Args>(instruction.sources[kIndex])[lane])...));
      }
      warp.Write(instruction.results[0], results);
    }(std::index_sequence_for<Args...>());
  }(kFunction);
}

template <typename To, typename From>
To Cast(From value) {
  return static_cast<To>(value);
}

}  // namespace stand_in::ptx
