#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// A kernel as it is run: decoded once, with its calls inlined and no guard on any instruction.

namespace stand_in::ptx {

constexpr int kWarpSize = 32;

// A row of the register file, which has 32 bits for each lane. A 64-bit value takes two rows, and a
// predicate is the lowest bit. Until rows are assigned, it is an index into `Program::values`.
using Register = uint32_t;

enum SpecialRegister : Register { kThread, kBlock, kThreads, kBlocks, kLane, kSpecialRegisters };

enum class Space : char { kGeneric, kGlobal, kShared, kLocal, kParameter };

// Where the generic address space shows the others. The tables are a module's constant data.
constexpr uint64_t kSharedWindow = 0x71ULL << 56;
constexpr uint64_t kLocalWindow = 0x72ULL << 56;
constexpr uint64_t kTableWindow = 0x73ULL << 56;

// The first address of shared memory. Code must not take it to be zero.
constexpr uint32_t kSharedStart = 1024;

struct Warp;
struct Instruction;

// It reads all its sources before it writes a result, as they may share rows.
using Handler = void (*)(Warp&, const Instruction&);

// One step of a PTX instruction, most of which take just one.
struct Instruction {
  Handler run;
  std::array<Register, 4> results;
  std::array<Register, 10> sources;
  uint8_t result_count;
  uint8_t source_count;
  Space space;
  int64_t immediate;  // An address's offset, or whatever else the handler needs.
  std::string_view text;
};

struct BasicBlock {
  enum class End : char { kJump, kBranch, kBarrier, kExit };

  std::vector<Instruction> instructions;
  End end = End::kExit;
  Register condition = 0;
  int next = -1;
  int taken = -1;                     // Where the lanes go whose condition holds.
  std::string_view needs_whole_warp;  // The text of an instruction that does.
};

struct Program {
  struct Value {
    bool wide = false;
    bool is_constant = false;
    uint64_t bits = 0;
    Register row = 0;
  };

  struct Parameter {
    size_t offset;
    size_t bytes;
  };

  std::string_view name;
  unsigned max_threads = 0;
  std::vector<Parameter> parameters;
  size_t parameter_bytes = 0;
  size_t static_shared_bytes = 0;
  size_t local_bytes = 0;
  std::string tables;

  std::vector<BasicBlock> blocks;  // It starts at the first.
  std::vector<Value> values = std::vector<Value>(kSpecialRegisters);
  Register lasting_rows = 0;  // The first so many hold all that passes between basic blocks.
  Register rows = 0;
};

}  // namespace stand_in::ptx
