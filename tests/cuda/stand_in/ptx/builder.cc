#include "tests/cuda/stand_in/ptx/builder.h"

#include <algorithm>

#include "tests/cuda/stand_in/ptx/warp.h"

namespace stand_in::ptx {
namespace {

uint32_t Negate(uint32_t predicate) { return predicate ^ 1; }

}  // namespace

int Builder::NewBlock() {
  program.blocks.emplace_back();
  return static_cast<int>(program.blocks.size()) - 1;
}

Register Builder::NewRegister(Type type) {
  program.values.push_back({.wide = type.wide()});
  return program.values.size() - 1;
}

Register Builder::Constant(uint64_t bits, Type type) {
  const auto [entry, is_new] = constants_.try_emplace({bits, type.wide()}, program.values.size());
  if (is_new) program.values.push_back({.wide = type.wide(), .is_constant = true, .bits = bits});
  return entry->second;
}

const Symbol& Builder::Find(std::string_view name) const {
  const std::string key(name);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    if (const auto found = scope->find(key); found != scope->end()) return found->second;
  }
  throw Unsupported("unknown name '" + key + "'");
}

void Builder::EndBlock(BasicBlock::End end, int next) {
  block().end = end;
  block().next = next;
  current = next;
}

Decoder::Decoder(Builder& builder, const Statement& statement)
    : builder_(builder), statement_(statement), first_new_(builder.program.values.size()) {
  std::string_view rest = statement.word;
  for (size_t dot = 0; (dot = rest.rfind('.')) != std::string_view::npos;
       rest = rest.substr(0, dot))
    modifiers_.insert(modifiers_.begin(), rest.substr(dot + 1));
  opcode_ = rest;
}

bool Decoder::Take(std::string_view modifier) {
  const auto found = std::ranges::find(modifiers_, modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::string_view Decoder::TakeOneOf(std::initializer_list<std::string_view> modifiers) {
  for (const std::string_view modifier : modifiers) {
    if (Take(modifier)) return modifier;
  }
  return {};
}

Type Decoder::TakeType() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = Type::Called(modifier); type && Take(modifier))
      return *type;
  }
  throw Unsupported("unknown instruction");
}

bool Decoder::HasFloatType() const {
  return std::ranges::any_of(modifiers_, [](std::string_view modifier) {
    return Type::Called(modifier).value_or(kB32).kind == Type::kFloat;
  });
}

void Decoder::Expect(bool is_known) {
  if (!is_known) throw Unsupported("unknown instruction");
}

void Decoder::NeedsTarget(int sm) const {
  if (builder_.sm < sm) throw Unsupported("needs sm_" + std::to_string(sm));
}

const Operand& Decoder::operand(size_t index) const {
  Expect(index < operand_count());
  return statement_.operands[index];
}

std::vector<Operand> Decoder::Elements(size_t index, size_t count) const {
  const Operand& whole = operand(index);
  std::vector<Operand> elements = whole.word.empty() ? whole.elements : std::vector{whole};
  Expect(elements.size() == count);
  return elements;
}

Register Decoder::Read(const Operand& operand, Type type) {
  if (const std::optional<uint64_t> bits = operand.Literal(type)) return Constant(*bits, type);
  const Register value = ReadNamed(operand, type);
  if (operand.negated) return Apply(EachLane<Negate>, kPred, {value});
  if (IsWide(value) == type.wide()) return value;
  // Addresses, and the sources of st and cvt, may be of another width.
  return Apply(
      type.wide() ? EachLane<Cast<uint64_t, uint32_t>> : EachLane<Cast<uint32_t, uint64_t>>, type,
      {value});
}

Register Decoder::ReadNamed(const Operand& operand, Type type) {
  const Symbol& symbol = builder_.Find(operand.word);
  Expect(symbol.kind != Symbol::Kind::kLabel);
  return symbol.kind == Symbol::Kind::kVariable ? Constant(symbol.number, type) : symbol.number;
}

std::vector<Register> Decoder::ReadSources(Type type, size_t count) {
  Expect(operand_count() == count + 1);
  std::vector<Register> sources;
  for (size_t index = 1; index <= count; ++index) sources.push_back(Read(index, type));
  return sources;
}

Instruction& Decoder::Emit(Handler handler, const std::vector<Register>& sources,
                           const std::vector<Type>& results) {
  Instruction step{.run = handler, .text = statement_.text};
  for (const Register source : sources) step.sources.at(step.source_count++) = source;
  for (const Type type : results) step.results.at(step.result_count++) = builder_.NewRegister(type);
  return builder_.block().instructions.emplace_back(step);
}

void Decoder::Assign(const Operand& operand, Type type, Register value) {
  if (operand.word == "_") return;
  const Symbol& symbol = builder_.Find(operand.word);
  const auto target = static_cast<Register>(symbol.number);
  Expect(symbol.kind == Symbol::Kind::kRegister && IsWide(target) >= type.wide());
  std::vector<Instruction>& steps = builder_.block().instructions;
  if (IsWide(target) != type.wide()) {
    Apply(type.kind == Type::kSigned ? EachLane<Cast<int64_t, int32_t>>
                                     : EachLane<Cast<uint64_t, uint32_t>>,
          kB64, {value});
  } else {
    if (value >= first_new_ && !steps.empty()) {
      auto& results = steps.back().results;
      if (auto* result = std::ranges::find(results, value); result != results.end()) {
        *result = target;
        return;
      }
    }
    Apply(ForWidth(type, []<typename T>(T) { return EachLane<Cast<T, T>>; }), type, {value});
  }
  steps.back().results[0] = target;
}

void Decoder::AssignElements(Type type, Instruction step) {
  const std::vector<Operand> elements = Elements(0, step.result_count);
  for (size_t index = 0; index < elements.size(); ++index)
    Assign(elements[index], type, step.results[index]);
}

}  // namespace stand_in::ptx
