#include "tests/cuda/stand_in/ptx/layout.h"

#include <algorithm>
#include <span>
#include <utility>

namespace stand_in::ptx {
namespace {

// The successor that is visited first ends up last, as the way out of a loop should.
void Visit(const Program& program, int block, std::vector<bool>& seen, std::vector<int>& finished) {
  if (block < 0 || seen[block]) return;
  seen[block] = true;
  Visit(program, program.blocks[block].taken, seen, finished);
  Visit(program, program.blocks[block].next, seen, finished);
  finished.push_back(block);
}

// Calls `use(register, block, is_written)` in the order of running within each block.
template <typename Use>
void ForEachUse(Program& program, const Use& use) {
  for (BasicBlock& block : program.blocks) {
    for (Instruction& step : block.instructions) {
      for (Register& source : std::span(step.sources).first(step.source_count))
        use(source, block, false);
      for (Register& result : std::span(step.results).first(step.result_count))
        use(result, block, true);
    }
    if (block.end == BasicBlock::End::kBranch) use(block.condition, block, false);
  }
}

struct Life {
  const BasicBlock* home = nullptr;
  bool lasts = false;
  int uses = 0;
  bool has_row = false;
};

std::vector<Life> LivesOf(Program& program) {
  std::vector<Life> lives(program.values.size());
  ForEachUse(program, [&](Register value, const BasicBlock& block, bool is_written) {
    Life& life = lives[value];
    life.lasts |= life.uses++ == 0 ? !is_written : life.home != &block;
    life.home = &block;
  });
  for (Register special = 0; special < kSpecialRegisters; ++special) lives[special].lasts = true;
  return lives;
}

}  // namespace

void OrderBlocks(Program& program) {
  std::vector<bool> seen(program.blocks.size());
  std::vector<int> order;
  Visit(program, 0, seen, order);
  std::ranges::reverse(order);
  std::vector<int> positions(program.blocks.size());
  std::vector<BasicBlock> ordered;
  for (const int block : order) {
    positions[block] = static_cast<int>(ordered.size());
    ordered.push_back(std::move(program.blocks[block]));
  }
  for (BasicBlock& block : ordered) {
    for (int* successor : {&block.next, &block.taken}) {
      if (*successor >= 0) *successor = positions[*successor];
    }
  }
  program.blocks = std::move(ordered);
}

void AssignRows(Program& program) {
  std::vector<Life> lives = LivesOf(program);
  const auto add_row = [&](Program::Value& value) {
    value.row = program.rows;
    program.rows += value.wide ? 2 : 1;
  };
  for (size_t index = 0; index < lives.size(); ++index) {
    if (lives[index].lasts && !program.values[index].is_constant) add_row(program.values[index]);
  }
  program.lasting_rows = program.rows;
  for (Program::Value& value : program.values) {
    if (value.is_constant) add_row(value);
  }

  std::vector<Register> free_rows[2];  // Narrow and wide.
  ForEachUse(program, [&](Register& name, const BasicBlock&, bool) {
    Life& life = lives[name];
    Program::Value& value = program.values[name];
    std::vector<Register>& free = free_rows[value.wide ? 1 : 0];
    if (!life.lasts && !std::exchange(life.has_row, true)) {
      if (free.empty()) {
        add_row(value);
      } else {
        value.row = free.back();
        free.pop_back();
      }
    }
    if (!life.lasts && --life.uses == 0) free.push_back(value.row);
    name = value.row;
  });
}

}  // namespace stand_in::ptx
