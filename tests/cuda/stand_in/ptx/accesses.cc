// Loads, stores, atomics and asynchronous copies.

#include <algorithm>

#include "tests/cuda/stand_in/ptx/addresses.h"
#include "tests/cuda/stand_in/ptx/instructions.h"

namespace stand_in::ptx {
namespace {

// The address is the first source.
Lanes<char*> PlacesOf(Warp& warp, const Instruction& instruction, uint32_t bytes,
                      Access::Kind kind) {
  return Locate(warp, {instruction.space, instruction.sources[0], instruction.immediate, bytes,
                       warp.active, kind, instruction.text});
}

template <typename T>
T ValueAt(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof(T));
  return value;
}

template <typename T, Access::Kind kKind>
void Load(Warp& warp, const Instruction& instruction) {
  const int count = instruction.result_count;
  const Lanes<char*> places = PlacesOf(warp, instruction, count * sizeof(T), kKind);
  for (int element = 0; element < count; ++element) {
    Lanes<Bits<T>> values;
    for (int lane = 0; lane < kWarpSize; ++lane)
      values[lane] = ToBits(ValueAt<T>(places[lane] + element * sizeof(T)));
    warp.Write(instruction.results[element], values);
  }
}

template <typename T>
void LoadParameter(Warp& warp, const Instruction& instruction) {
  const char* place = &warp.block.launch.parameters[instruction.immediate];
  for (int element = 0; element < instruction.result_count; ++element)
    warp.Fill(instruction.results[element], ToBits(ValueAt<T>(place + element * sizeof(T))));
}

template <typename T>
void Store(Warp& warp, const Instruction& instruction) {
  const int count = instruction.source_count - 1;
  const Lanes<char*> places = PlacesOf(warp, instruction, count * sizeof(T), Access::kWrite);
  for (int element = 0; element < count; ++element) {
    const auto& values = warp.Read<T>(instruction.sources[1 + element]);
    warp.ForActiveLanes([&](int lane) {
      const T value = FromBits<T>(values[lane]);
      std::memcpy(places[lane] + element * sizeof(T), &value, sizeof(T));
    });
  }
}

enum class Atomic : uint32_t { kAdd, kMin, kMax, kExch, kCas, kInc, kDec, kAnd, kOr, kXor };
constexpr std::string_view kAtomics[] = {"add", "min", "max", "exch", "cas",
                                         "inc", "dec", "and", "or",   "xor"};

template <typename T>
T Updated(Atomic operation, T old, T b, T c) {
  if constexpr (std::is_floating_point_v<T>) {
    return old + b;
  } else {
    switch (operation) {
      case Atomic::kAdd: return FromBits<T>(ToBits(old) + ToBits(b));
      case Atomic::kMin: return std::min(old, b);
      case Atomic::kMax: return std::max(old, b);
      case Atomic::kExch: return b;
      case Atomic::kCas: return old == b ? c : old;
      case Atomic::kInc: return old >= b ? 0 : old + 1;
      case Atomic::kDec: return old == 0 || old > b ? b : old - 1;
      case Atomic::kAnd: return old & b;
      case Atomic::kOr: return old | b;
      default: return old ^ b;
    }
  }
}

// The sources are the address, the operation and its two operands.
template <typename T>
void Update(Warp& warp, const Instruction& instruction) {
  const Lanes<char*> places = PlacesOf(warp, instruction, sizeof(T), Access::kWrite);
  const auto operation = static_cast<Atomic>(warp.Read(instruction.sources[1])[0]);
  Lanes<Bits<T>> before{};
  warp.ForActiveLanes([&](int lane) {
    const T old = ValueAt<T>(places[lane]);
    const T value = Updated(operation, old, FromBits<T>(warp.Read<T>(instruction.sources[2])[lane]),
                            FromBits<T>(warp.Read<T>(instruction.sources[3])[lane]));
    std::memcpy(places[lane], &value, sizeof(T));
    before[lane] = ToBits(old);
  });
  warp.Write(instruction.results[0], before);
}

// The sources are the shared address, the global one, its offset, and the bytes to fill and to
// read. The destination is spoilt at once and filled at the last moment, the worst that a GPU may
// do.
void StartCopy(Warp& warp, const Instruction& instruction) {
  const uint32_t bytes = warp.Read(instruction.sources[3])[0];
  const Lanes<uint32_t>& to_read = warp.Read(instruction.sources[4]);
  const Lanes<char*> targets = PlacesOf(warp, instruction, bytes, Access::kWrite);
  const auto offset = static_cast<int64_t>(warp.Read<uint64_t>(instruction.sources[2])[0]);
  for (Mask left = warp.active; left != 0;) {
    const uint32_t size = to_read[std::countr_zero(left)];
    if (size > bytes)
      throw Fault{kIllegalAddress, "too large a source", std::countr_zero(left), instruction.text};
    Mask alike = 0;
    for (int lane = 0; lane < kWarpSize; ++lane) alike |= (to_read[lane] == size ? 1U : 0) << lane;
    alike &= left;
    left &= ~alike;
    const Lanes<char*> sources =
        size == 0 ? Lanes<char*>()
                  : Locate(warp, {Space::kGlobal, instruction.sources[1], offset, size, alike,
                                  Access::kRead, instruction.text, bytes});
    for (; alike != 0; alike &= alike - 1) {
      const int lane = std::countr_zero(alike);
      PendingCopy& copy = warp.copies.emplace_back(targets[lane], std::array<char, 16>(), bytes,
                                                   lane, warp.committed_groups[lane]);
      std::copy_n(sources[lane], size, copy.data.begin());
      std::memset(copy.to, kPoison, bytes);
    }
  }
}

void CommitCopies(Warp& warp, const Instruction&) {
  warp.ForActiveLanes([&](int lane) { ++warp.committed_groups[lane]; });
}

void WaitForCopies(Warp& warp, const Instruction& instruction) {
  std::erase_if(warp.copies, [&](const PendingCopy& copy) {
    const bool arrives = warp.IsActive(copy.lane) &&
                         warp.committed_groups[copy.lane] - copy.group > instruction.immediate;
    if (!arrives) return false;
    std::memcpy(copy.to, copy.data.data(), copy.bytes);
    warp.block.shared_writes.Record(kSharedStart + (copy.to - warp.block.shared.data()), copy.bytes,
                                    warp.AsWriter(copy.lane));
    return true;
  });
}

uint64_t Offset(uint64_t address, uint64_t by) { return address + by; }

Space TakeSpace(Decoder& decoder) {
  if (!decoder.TakeOneOf({"global", "const"}).empty()) return Space::kGlobal;
  if (!decoder.TakeOneOf({"shared", "shared::cta"}).empty()) return Space::kShared;
  if (decoder.Take("local")) return Space::kLocal;
  return decoder.Take("param") ? Space::kParameter : Space::kGeneric;
}

// With one block at a time and no caches, these change nothing.
void TakeOrderingAndHints(Decoder& decoder) {
  decoder.TakeOneOf({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel", "sc"});
  decoder.TakeOneOf({"cta", "gpu", "gl", "sys"});
  decoder.TakeOneOf({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  decoder.TakeOneOf({"L2::64B", "L2::128B", "L2::256B"});
}

Instruction& EmitAccess(Decoder& decoder, Handler handler, Space space, const Operand& address,
                        std::vector<Register> sources, const std::vector<Type>& results = {}) {
  if (space == Space::kParameter) space = decoder.builder().Find(address.word).space;
  const bool is_wide = space == Space::kGeneric || space == Space::kGlobal;
  Decoder::Expect(is_wide || space == Space::kShared || space == Space::kLocal);
  sources.insert(sources.begin(), decoder.Read(address, is_wide ? kB64 : kB32));
  Instruction& step = decoder.Emit(handler, sources, results);
  step.space = space;
  step.immediate = address.offset;
  return step;
}

size_t TakeVectorSize(Decoder& decoder) {
  return decoder.Take("v4") ? 4 : decoder.Take("v2") ? 2 : 1;
}

void DecodeLoad(Decoder& decoder) {
  const Space space = TakeSpace(decoder);
  const Type type = decoder.TakeType();
  const std::vector results(TakeVectorSize(decoder), type);
  const Operand& address = decoder.operand(1);
  const bool read_only = space == Space::kGlobal && decoder.Take("nc");
  if (space != Space::kParameter || decoder.builder().Find(address.word).space != space) {
    const Handler handler = ForIntegerOrByte(type, [&]<typename T>(T) {
      return read_only ? Load<T, Access::kReadOnly> : Load<T, Access::kRead>;
    });
    return decoder.AssignElements(type, EmitAccess(decoder, handler, space, address, {}, results));
  }
  const size_t start = decoder.builder().Find(address.word).number + address.offset;
  Decoder::Expect(start + results.size() * type.bits / 8 <=
                  decoder.builder().program.parameter_bytes);
  Instruction& step = decoder.Emit(
      ForIntegerOrByte(type, []<typename T>(T) { return LoadParameter<T>; }), {}, results);
  step.immediate = static_cast<int64_t>(start);
  decoder.AssignElements(type, step);
}

void DecodeStore(Decoder& decoder) {
  const Type type = decoder.TakeType();
  std::vector<Register> values;
  for (const Operand& element : decoder.Elements(1, TakeVectorSize(decoder)))
    values.push_back(decoder.Read(element, type));
  const Handler handler =
      ForIntegerOrByte(type, []<typename T>(T) { return Store<std::make_unsigned_t<T>>; });
  EmitAccess(decoder, handler, TakeSpace(decoder), decoder.operand(0), values);
}

void DecodeAtomic(Decoder& decoder) {
  const bool returns = decoder.opcode() == "atom";
  const size_t address = returns ? 1 : 0;
  const Type type = decoder.TakeType();
  const auto* name =
      std::ranges::find_if(kAtomics, [&](std::string_view each) { return decoder.Take(each); });
  Decoder::Expect(name != std::end(kAtomics) && (type.kind != Type::kFloat || *name == "add"));
  const auto choose = []<typename T>(T) { return Update<T>; };
  const Register old =
      EmitAccess(decoder,
                 type.kind == Type::kFloat ? ForFloat(type, choose) : ForInteger(type, choose),
                 TakeSpace(decoder), decoder.operand(address),
                 {decoder.Constant(name - kAtomics), decoder.Read(address + 1, type),
                  decoder.Read(decoder.operand_count() - 1, type)},
                 {type})
          .results[0];
  if (returns) decoder.Assign(type, old);
}

void DecodeCopy(Decoder& decoder) {
  Decoder::Expect(decoder.Take("async"));
  decoder.NeedsTarget(80);
  const auto number = [&](size_t index) {
    const std::optional<uint64_t> literal = decoder.operand(index).Literal(kB32);
    Decoder::Expect(literal.has_value());
    return static_cast<int64_t>(literal.value_or(0));
  };
  if (decoder.Take("commit_group")) {
    decoder.Emit(CommitCopies, {});
  } else if (decoder.Take("wait_group")) {
    decoder.Emit(WaitForCopies, {}).immediate = number(0);
  } else if (decoder.Take("wait_all")) {
    decoder.Emit(CommitCopies, {});
    decoder.Emit(WaitForCopies, {});
  } else {
    const int64_t bytes = number(2);
    const std::string_view cache = decoder.TakeOneOf({"ca", "cg"});
    Decoder::Expect(decoder.Take("global") && TakeSpace(decoder) == Space::kShared &&
                    !cache.empty() &&
                    (bytes == 16 || (cache == "ca" && (bytes == 4 || bytes == 8))));
    EmitAccess(decoder, StartCopy, Space::kShared, decoder.operand(0),
               {decoder.Read(1, kB64), decoder.Constant(decoder.operand(1).offset, kB64),
                decoder.Constant(bytes), decoder.Read(decoder.operand_count() - 1, kB32)});
  }
}

void DecodeAddressConversion(Decoder& decoder) {
  const Space space = TakeSpace(decoder);
  Decoder::Expect(decoder.Take("u64") && space != Space::kGeneric && space != Space::kParameter);
  const uint64_t window = space == Space::kShared  ? kSharedWindow
                          : space == Space::kLocal ? kLocalWindow
                                                   : 0;
  const Register by = decoder.Constant(decoder.Take("to") ? 0 - window : window, kB64);
  decoder.Assign(kB64, decoder.Apply(EachLane<Offset>, kB64, {decoder.Read(1, kB64), by}));
}

}  // namespace

bool DecodeAccess(Decoder& decoder) {
  const std::string_view opcode = decoder.opcode();
  if (opcode == "ld") {
    DecodeLoad(decoder);
  } else if (opcode == "st") {
    DecodeStore(decoder);
  } else if (opcode == "atom" || opcode == "red") {
    DecodeAtomic(decoder);
  } else if (opcode == "cp") {
    DecodeCopy(decoder);
  } else if (opcode == "cvta") {
    DecodeAddressConversion(decoder);
  } else if (opcode != "membar" && opcode != "fence") {
    return false;
  }
  TakeOrderingAndHints(decoder);
  return true;
}

}  // namespace stand_in::ptx
