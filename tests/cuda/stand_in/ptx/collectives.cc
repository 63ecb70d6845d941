// Barriers, shuffles and votes. Only whole warps, and whole blocks, may take part.

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

void CheckMembers(Warp& warp, const Instruction& instruction) {
  const Lanes<uint32_t>& members = warp.Read(instruction.sources[0]);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    if (members[lane] != kWholeWarp)
      throw Fault{kLaunchFailed, "only part of a warp is named", lane, instruction.text};
  }
}

void ShareWrites(Warp& warp, const Instruction&) {
  warp.block.shared_writes.Merge(warp.AsWriter(0), kWarpSize, warp.AsWriter());
}

enum class Direction : char { kUp, kDown, kButterfly, kIndex };

// The third source has the last lane of a segment, and above it the bits that number the segments.
template <Direction kDirection>
void Shuffle(Warp& warp, const Instruction& instruction) {
  Lanes<uint32_t> values;
  Lanes<uint32_t> in_range;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto step = static_cast<int>(warp.Read(instruction.sources[1])[lane] & 31);
    const auto bounds = static_cast<int>(warp.Read(instruction.sources[2])[lane] & 0x1f1f);
    const int segment = bounds >> 8;
    const int limit = (lane & segment) | (bounds & 31 & ~segment);
    const int from = kDirection == Direction::kUp          ? lane - step
                     : kDirection == Direction::kDown      ? lane + step
                     : kDirection == Direction::kButterfly ? lane ^ step
                                                           : (lane & segment) | (step & ~segment);
    const bool valid = kDirection == Direction::kUp ? from >= limit : from <= limit;
    values[lane] = warp.Read(instruction.sources[0])[valid ? from : lane];
    in_range[lane] = valid ? 1 : 0;
  }
  warp.Write(instruction.results[0], values);
  warp.Write(instruction.results[1], in_range);
}

void Ballot(Warp& warp, const Instruction& instruction) {
  warp.Fill(instruction.results[0], warp.Where(instruction.sources[0]));
}

void CastVotes(Warp& warp, const Instruction& instruction) {
  warp.block.votes_cast += std::popcount(warp.Where(instruction.sources[0]));
}

void CountVotes(Warp& warp, const Instruction& instruction) {
  warp.Fill(instruction.results[0], warp.block.votes);
}

uint32_t IsAny(uint32_t votes) { return votes != 0 ? 1 : 0; }
uint32_t IsAll(uint32_t votes, uint32_t all) { return votes == all ? 1 : 0; }

// The last operand names those who take part.
void TakeMembers(Decoder& decoder) {
  Decoder::Expect(decoder.Take("sync"));
  decoder.NeedsWholeWarp();
  decoder.Emit(CheckMembers, {decoder.Read(decoder.operand_count() - 1, kB32)});
}

void DecodeShuffle(Decoder& decoder) {
  TakeMembers(decoder);
  const std::string_view direction = decoder.TakeOneOf({"up", "down", "bfly", "idx"});
  Decoder::Expect(!direction.empty() && decoder.Take("b32"));
  const Handler handler = direction == "up"     ? Shuffle<Direction::kUp>
                          : direction == "down" ? Shuffle<Direction::kDown>
                          : direction == "bfly" ? Shuffle<Direction::kButterfly>
                                                : Shuffle<Direction::kIndex>;
  const Instruction step =
      decoder.Emit(handler, {decoder.Read(1, kB32), decoder.Read(2, kB32), decoder.Read(3, kB32)},
                   {kB32, kPred});
  if (decoder.operand(0).elements.empty()) return decoder.Assign(kB32, step.results[0]);
  decoder.AssignElements(kB32, step);
}

void AssignOutcome(Decoder& decoder, Register votes, bool any, Register all) {
  const Type type = decoder.TakeType();
  if (type != kPred) return decoder.Assign(type, votes);
  decoder.Assign(type, any ? decoder.Apply(EachLane<IsAny>, type, {votes})
                           : decoder.Apply(EachLane<IsAll>, type, {votes, all}));
}

void DecodeVote(Decoder& decoder) {
  TakeMembers(decoder);
  const std::string_view mode = decoder.TakeOneOf({"ballot", "any", "all"});
  AssignOutcome(decoder, decoder.Apply(Ballot, kB32, {decoder.Read(1, kPred)}), mode == "any",
                decoder.Constant(kWholeWarp));
}

void DecodeBarrier(Decoder& decoder) {
  if (decoder.Take("warp")) {
    TakeMembers(decoder);
    decoder.Emit(ShareWrites, {});
    return;
  }
  decoder.Take("cta");
  decoder.Take("aligned");
  const bool votes = decoder.Take("red");
  Decoder::Expect(votes ? decoder.operand_count() == 3
                        : decoder.Take("sync") && decoder.operand_count() == 1);
  decoder.NeedsWholeWarp();
  if (votes) decoder.Emit(CastVotes, {decoder.Read(2, kPred)});
  decoder.builder().EndBlock(BasicBlock::End::kBarrier, decoder.builder().NewBlock());
  if (!votes) return;
  const std::string_view mode = decoder.TakeOneOf({"popc", "or", "and"});
  AssignOutcome(decoder, decoder.Apply(CountVotes, kB32, {}), mode == "or", kThreads);
}

}  // namespace

bool DecodeCollective(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  if (opcode == "shfl") {
    DecodeShuffle(decoder);
  } else if (opcode == "vote") {
    DecodeVote(decoder);
  } else if (opcode == "bar" || opcode == "barrier") {
    DecodeBarrier(decoder);
  } else {
    return false;
  }
  return true;
}

}  // namespace stand_in::ptx
