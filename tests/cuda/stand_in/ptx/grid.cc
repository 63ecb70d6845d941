#include "tests/cuda/stand_in/ptx/grid.h"

#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <numeric>

namespace stand_in::ptx {
namespace {

using End = BasicBlock::End;

constexpr int kExited = -1;

// Lanes that are about to enter one basic block.
struct Group {
  int block;
  Mask lanes;
};

// Kernels round to nearest and keep subnormals, whatever the calling thread does.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

class Scheduler {
 public:
  Scheduler(const Launch& launch, Counts& counts)
      : launch_(launch), program_(*launch.program), block_{launch, counts} {
    block_.shared.resize(program_.static_shared_bytes + launch.dynamic_shared_bytes);
    Warp warp{block_, std::vector<Warp::Row>(program_.rows),
              std::vector<char>(program_.local_bytes * kWarpSize)};
    for (const Program::Value& value : program_.values) {
      if (!value.is_constant) continue;
      value.wide ? warp.Fill(value.row, value.bits)
                 : warp.Fill(value.row, static_cast<uint32_t>(value.bits));
    }
    warps_ = std::vector(launch.threads / kWarpSize, warp);
  }

  Status Run() try {
    for (unsigned turn = 0; turn < launch_.blocks; ++turn) {
      block_number_ = InOrder(turn, launch_.blocks);
      RunBlock();
    }
    return kSuccess;
  } catch (const Fault& fault) {
    std::fprintf(stderr, "stand-in: %s, in thread %u of block %u of %s: %s\n", fault.cause,
                 warp_number_ * kWarpSize + fault.lane, block_number_,
                 std::string(program_.name).c_str(), std::string(fault.text).c_str());
    return fault.status;
  }

 private:
  unsigned InOrder(unsigned turn, unsigned count) const {
    return launch_.backwards ? count - 1 - turn : turn;
  }

  void RunBlock() {
    std::ranges::fill(block_.shared, kPoison);
    for (int start = 0; start != kExited;) {
      int stop = kExited;
      for (unsigned turn = 0; turn < warps_.size(); ++turn) {
        warp_number_ = InOrder(turn, warps_.size());
        if (start == 0) Reset(warps_[warp_number_]);
        const int reached = RunWarp(warps_[warp_number_], start);
        if (turn > 0 && reached != stop) Missed(0, std::max(reached, stop));
        stop = reached;
      }
      block_.shared_writes.Clear();
      block_.votes = std::exchange(block_.votes_cast, 0);
      start = stop == kExited ? kExited : program_.blocks[stop].next;
    }
  }

  void Reset(Warp& warp) const {
    std::memset(warp.rows.data(), kPoison, program_.lasting_rows * sizeof(Warp::Row));
    std::ranges::fill(warp.local, kPoison);
    warp.number = static_cast<int>(warp_number_);
    warp.copies.clear();
    const auto count_from = [&](Register row, uint32_t first) {
      std::iota(warp.rows[row].lanes.begin(), warp.rows[row].lanes.end(), first);
    };
    count_from(kThread, warp_number_ * kWarpSize);
    count_from(kLane, 0);
    warp.rows[kBlock].lanes.fill(block_number_);
    warp.rows[kThreads].lanes.fill(launch_.threads);
    warp.rows[kBlocks].lanes.fill(launch_.blocks);
  }

  // Returns the basic block at whose barrier it stops. Lanes wait for the rest of the warp before a
  // block that needs them all, so results do not depend on where they happen to meet otherwise.
  int RunWarp(Warp& warp, int start) {
    groups_.assign(1, {start, kWholeWarp});
    while (!groups_.empty()) {
      const auto ready = std::ranges::find_if(groups_, [&](const Group& group) {
        return group.lanes == kWholeWarp || program_.blocks[group.block].needs_whole_warp.empty();
      });
      if (ready == groups_.end()) Missed(std::countr_one(groups_[0].lanes), groups_[0].block);
      const auto [number, lanes] = *ready;
      groups_.erase(ready);

      const BasicBlock& block = program_.blocks[number];
      warp.active = lanes;
      for (const Instruction& instruction : block.instructions) instruction.run(warp, instruction);
      if (block.end == End::kBarrier) return number;
      if (block.end == End::kExit) continue;
      const Mask taken = block.end == End::kBranch ? warp.Where(block.condition) : 0;
      Send({block.taken, taken});
      Send({block.next, lanes & ~taken});
    }
    return kExited;
  }

  void Send(Group group) {
    if (group.lanes == 0) return;
    const auto place = std::ranges::lower_bound(groups_, group.block, {}, &Group::block);
    if (place != groups_.end() && place->block == group.block) {
      place->lanes |= group.lanes;
    } else {
      groups_.insert(place, group);
    }
  }

  [[noreturn]] void Missed(int lane, int block) const {
    throw Fault{kLaunchFailed, "not all threads arrive", lane,
                program_.blocks[block].needs_whole_warp};
  }

  const Launch& launch_;
  const Program& program_;
  ThreadBlock block_;
  std::vector<Warp> warps_;
  std::vector<Group> groups_;  // Of the running warp, in the order of their blocks.
  unsigned block_number_ = 0;
  unsigned warp_number_ = 0;
};

}  // namespace

Status Run(const Launch& launch, Counts& counts) {
  const DefaultArithmetic arithmetic;
  return Scheduler(launch, counts).Run();
}

}  // namespace stand_in::ptx
