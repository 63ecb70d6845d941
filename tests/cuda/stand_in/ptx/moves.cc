// Moves, comparisons and choices, in every type.

#include <algorithm>

#include "tests/cuda/stand_in/ptx/instructions.h"
#include "tests/cuda/stand_in/ptx/rounding.h"
#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

template <typename T>
uint32_t Compare(T a, T b, uint32_t wanted) {
  const uint32_t found = (a < b ? kLess : 0U) | (a == b ? kEqual : 0U) | (a > b ? kGreater : 0U);
  return ((found == 0 ? kUnordered : found) & wanted) != 0 ? 1 : 0;
}

template <typename T>
T Select(T a, T b, uint32_t predicate) {
  return (predicate & 1) != 0 ? a : b;
}

template <typename T>
T Part(T whole, uint32_t shift) {
  return whole >> shift;
}

template <typename T>
T Append(T low, T high, uint32_t shift) {
  return (low & ((T{1} << shift) - 1)) | high << shift;
}

uint32_t TakeRelations(Decoder& decoder) {
  constexpr std::pair<std::string_view, uint32_t> kOrdered[] = {
      {"lt", kLess},    {"le", kLess | kEqual},   {"eq", kEqual}, {"ne", kLess | kGreater},
      {"gt", kGreater}, {"ge", kGreater | kEqual}};
  for (const auto& [name, relations] : kOrdered) {
    if (decoder.Take(name)) return relations;
    if (decoder.Take(std::string(name) + "u")) return relations | kUnordered;
  }
  if (decoder.Take("nan")) return kUnordered;
  Decoder::Expect(decoder.Take("num"));
  return kLess | kEqual | kGreater;
}

Register Comparison(Decoder& decoder, Type type) {
  const auto choose = []<typename T>(T) { return EachLane<Compare<T>>; };
  std::vector<Register> sources = decoder.ReadSources(type, 2);
  if (decoder.Take("ftz")) {
    for (Register& source : sources) source = FlushSubnormals(decoder, type, source);
  }
  sources.push_back(decoder.Constant(TakeRelations(decoder)));
  return decoder.Apply(
      type.kind == Type::kFloat ? ForFloat(type, choose) : ForInteger(type, choose), kPred,
      sources);
}

Register Choice(Decoder& decoder, Type type, const std::vector<Register>& sources) {
  return decoder.Apply(ForWidth(type, []<typename T>(T) { return EachLane<Select<T>>; }), type,
                       sources);
}

void DecodeSet(Decoder& decoder) {
  const Type type = decoder.TakeType();
  Decoder::Expect(type.bits == 32);
  const Register holds = Comparison(decoder, decoder.TakeType());
  const Register yes = decoder.Constant(type == kF32 ? ToBits(1.0F) : ~0U);
  decoder.Assign(type, Choice(decoder, type, {yes, decoder.Constant(0), holds}));
}

void Unpack(Decoder& decoder, Type type) {
  const std::vector<Operand>& parts = decoder.operand(0).elements;
  const Register whole = decoder.Read(1, type);
  for (size_t index = 0; index < parts.size(); ++index) {
    Register part =
        decoder.Apply(ForWidth(type, []<typename T>(T) { return EachLane<Part<T>>; }), type,
                      {whole, decoder.Constant(index * type.bits / parts.size())});
    if (type.wide()) part = decoder.Apply(EachLane<Cast<uint32_t, uint64_t>>, kB32, {part});
    decoder.Assign(parts[index], kB32, part);
  }
}

void Pack(Decoder& decoder, Type type) {
  const std::vector<Operand>& parts = decoder.operand(1).elements;
  Register whole = decoder.Read(parts[0], type);
  for (size_t index = 1; index < parts.size(); ++index) {
    whole = decoder.Apply(ForWidth(type, []<typename T>(T) { return EachLane<Append<T>>; }), type,
                          {whole, decoder.Read(parts[index], type),
                           decoder.Constant(index * type.bits / parts.size())});
  }
  decoder.Assign(type, whole);
}

void DecodeMov(Decoder& decoder) {
  const Type type = decoder.TakeType();
  if (!decoder.operand(0).elements.empty()) return Unpack(decoder, type);
  if (!decoder.operand(1).elements.empty()) return Pack(decoder, type);
  Decoder::Expect(decoder.operand(1).offset == 0);
  decoder.Assign(type, decoder.Read(1, type));
}

}  // namespace

bool DecodeMove(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  if (opcode == "mov") {
    DecodeMov(decoder);
  } else if (opcode == "setp") {
    decoder.Assign(kPred, Comparison(decoder, decoder.TakeType()));
  } else if (opcode == "set") {
    DecodeSet(decoder);
  } else if (opcode == "selp") {
    const Type type = decoder.TakeType();
    decoder.Assign(type,
                   Choice(decoder, type,
                          {decoder.Read(1, type), decoder.Read(2, type), decoder.Read(3, kPred)}));
  } else {
    return false;
  }
  return true;
}

}  // namespace stand_in::ptx
