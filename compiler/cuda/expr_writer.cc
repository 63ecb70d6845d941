#include "compiler/cuda/expr_writer.h"

#include <algorithm>
#include <cctype>
#include <span>

#include "compiler/expr/patterns.h"
#include "compiler/workload/workload.h"
#include "support/text.h"

namespace tunesmith {
namespace {

std::string VectorType(DType dtype, int lanes) {
  return fmt::format("Vector<{}, {}>", StoredTypeName(dtype), lanes);
}

DType UnsignedOf(int bytes) {
  return bytes == 1   ? DType::kU8
         : bytes == 2 ? DType::kU16
         : bytes == 4 ? DType::kU32
                      : DType::kU64;
}

}  // namespace

void ExprWriter::Line(std::string_view text) {
  lines_.append(2 * scopes_.size(), ' ').append(text).push_back('\n');
}

void ExprWriter::Nested(std::string_view header, const std::function<void()>& body) {
  Line(fmt::format("{} {{", header));
  scopes_.emplace_back();
  body();
  scopes_.pop_back();
  Line("}");
}

void ExprWriter::DeclareSize(const Expr& variable, std::string_view parameter) {
  const IndexFacts facts = indices_.Of(variable);
  const Text name = NameFor(TypeName(variable.dtype(), facts), {std::string(parameter)});
  lanes_of_variables_[variable.get()] = {variable, {ScalarCalled(name, variable.dtype(), facts)}};
}

void ExprWriter::DeclareIndex(const Expr& variable, std::string_view value, Interval range) {
  const std::string name = NewName(variable->name);
  Line(fmt::format("const {} {} = {};", TypeName(DType::kI64, {range}), name, value));
  lanes_of_variables_[variable.get()] = {variable, {ScalarCalled({name}, DType::kI64, {range})}};
}

void ExprWriter::Declare(const Expr& variable, const Expr& value, bool assignable) {
  StartStatement();
  Exprs lanes;
  for (const Expr& lane : Split(value)) {
    const IndexFacts facts = assignable ? IndexFacts() : indices_.Of(lane);
    const std::string code = Spell(lane).code;
    const std::string name = NewName(variable->name);
    Line(fmt::format("{}{} {} = {};", assignable ? "" : "const ", TypeName(lane.dtype(), facts),
                     name, code));
    lanes.push_back(ScalarCalled({name, !assignable}, lane.dtype(), facts));
  }
  lanes_of_variables_[variable.get()] = {variable, lanes};
}

void ExprWriter::DeclareExchange(const Expr& variable, const Expr& value, int64_t mask) {
  StartStatement();
  Exprs lanes;
  for (const Expr& lane : Split(value)) {
    const std::string_view type = TypeName(lane.dtype());
    const Text call{fmt::format("exchange<{}>({}, {})", type, Name(lane).code, mask), false};
    lanes.push_back(ScalarCalled({NameFor(type, call).code}, lane.dtype()));
  }
  lanes_of_variables_[variable.get()] = {variable, lanes};
}

void ExprWriter::DeclareResult(const Expr& variable, std::string_view call) {
  const std::string name = NewName(variable->name);
  Line(fmt::format("const auto {} = {};", name, call));
  Exprs lanes;
  for (int lane = 0; lane < variable.lanes(); ++lane)
    lanes.push_back(ScalarCalled({fmt::format("{}.lane[{}]", name, lane)}, variable.dtype()));
  lanes_of_variables_[variable.get()] = {variable, lanes};
}

std::string ExprWriter::LoopHeader(const Expr& variable, const Expr& begin, const Expr& end) {
  StartStatement();
  const Expr first = Split(begin)[0];
  const Expr limit = Split(end)[0];
  const Interval start = indices_.Of(first).range;
  const int64_t most = std::max(start.max, indices_.Of(limit).range.max);
  // The counter itself gets as far as the limit.
  const std::string_view type = TypeName(DType::kI64, {{start.min, most}});
  const bool narrow = type == TypeName(DType::kI32);
  const IndexFacts facts{{start.min, narrow ? std::max(start.min, most - 1) : most}};
  const std::string name = NewName(variable->name);
  lanes_of_variables_[variable.get()] = {variable, {ScalarCalled({name}, DType::kI64, facts)}};
  const std::string from = Name(first).code;
  return fmt::format("for ({0} {1} = {2}; {1} < {3}; ++{1})", type, name, from, Name(limit).code);
}

// Every lane's operands are named before any lane changes.
void ExprWriter::Assign(const Expr& variable, const Expr& value) {
  StartStatement();
  std::vector<std::string> values;
  for (const Expr& lane : Split(value)) values.push_back(Spell(lane).code);
  const Exprs targets = Split(variable);
  for (size_t lane = 0; lane < targets.size(); ++lane)
    Line(fmt::format("{} = {};", Name(targets[lane]).code, values[lane]));
}

void ExprWriter::Store(int buffer, const Expr& index, const Expr& value) {
  StartStatement();
  used_buffers_.insert(buffer);
  std::vector<std::string> values;
  for (const Expr& lane : Split(value)) values.push_back(Name(lane).code);
  const Exprs places = Split(index);
  const int width = WidthOf(buffer, index);
  for (int lane = 0; lane < index.lanes(); lane += width) {
    const std::string place = fmt::format("{}[{}]", BufferName(buffer), Name(places[lane]).code);
    if (width == 1) {
      Line(fmt::format("{} = {};", place, values[lane]));
    } else {
      const std::vector group(values.begin() + lane, values.begin() + lane + width);
      const std::string_view type = StoredTypeName(value.dtype());
      Line(fmt::format("*({0}*)&{1} = {0}{{{{({2}){3}}}}};", VectorType(value.dtype(), width),
                       place, type, Join(group, fmt::format(", ({})", type))));
    }
  }
}

bool ExprWriter::TryCopy(int buffer, const Expr& index, const Expr& value) {
  StartStatement();
  if (value.op() != Op::kLoad || buffers_[SourceOf(value)].space == KernelBuffer::Space::kShared)
    return false;
  const int width = std::min(WidthOf(value), WidthOf(buffer, index));
  const int bytes = width * SizeOf(value.dtype());
  if (bytes < 4 || (IsGuarded(value) && !std::ranges::all_of(Split(value.arg(2)), IsZero)))
    return false;
  used_buffers_.insert({buffer, SourceOf(value)});
  for (int lane = 0; lane < index.lanes(); lane += width) {
    const auto name = [&](const Expr& e) { return Name(Split(e)[e.lanes() > 1 ? lane : 0]).code; };
    const std::string to = name(index);
    const std::string from = name(value.arg(0));
    Line(fmt::format("copy_async<{}>({} + {}, {} + {}, {});", bytes, BufferName(buffer), to,
                     BufferName(SourceOf(value)), from,
                     IsGuarded(value) ? name(value.arg(1)) : "true"));
  }
  return true;
}

std::vector<std::string> ExprWriter::Standalone(const Exprs& vectors) {
  StartStatement();
  std::vector<std::string> names;
  for (const Expr& vector : vectors) {
    for (const Expr& lane : Split(vector)) names.push_back(Name(lane).code);
  }
  return names;
}

std::string ExprWriter::AddressOf(int buffer, const Expr& index) {
  used_buffers_.insert(buffer);
  return fmt::format("{} + {}", BufferName(buffer), Standalone(index));
}

std::string ExprWriter::Standalone(const Expr& e) {
  StartStatement();
  return Name(Split(e)[0]).code;
}

void ExprWriter::StartStatement() {
  split_in_statement_.clear();
  named_in_statement_.clear();
}

Exprs ExprWriter::Split(const Expr& e) {
  if (e.op() == Op::kConstant) return {e};
  if (e.op() == Op::kVariable) return lanes_of_variables_.at(e.get()).second;
  if (const auto found = split_in_statement_.find(e.get()); found != split_in_statement_.end())
    return found->second.second;
  Exprs lanes = e.op() == Op::kLoad      ? SplitLoad(e)
                : e.op() == Op::kRegroup ? SplitRegroup(e)
                : e.op() == Op::kDot     ? SplitDot(e)
                                         : SplitEachLane(e);
  split_in_statement_[e.get()] = {e, lanes};
  return lanes;
}

Exprs ExprWriter::SplitEachLane(const Expr& e) {
  std::vector<Exprs> args;
  for (const Expr& arg : e.args()) args.push_back(Split(arg));
  Exprs lanes;
  for (int lane = 0; lane < e.lanes(); ++lane) {
    if (e.op() == Op::kLanes) {
      // A copy, since an assignment may be about to change the lane that it comes from.
      const Expr& source = args[0][e->value.integer + lane];
      lanes.push_back(ScalarCalled(NameFor(TypeName(e.dtype()), Spell(source)), e.dtype()));
      continue;
    }
    Exprs scalars;
    for (const Exprs& arg : args) scalars.push_back(arg[arg.size() == 1 ? 0 : lane]);
    if (e.op() == Op::kBroadcast) {
      lanes.push_back(scalars[0]);
    } else {
      lanes.push_back(e.op() == Op::kRamp ? scalars[0] + scalars[1] * lane : WithArgs(e, scalars));
    }
  }
  return lanes;
}

Exprs ExprWriter::SplitRegroup(const Expr& e) {
  const Expr& vector = e.arg(0);
  const int from = SizeOf(vector.dtype());
  const int to = SizeOf(e.dtype());
  if (vector.op() == Op::kLoad && WidthOf(vector) * from >= to)
    return LoadVectors(vector, WidthOf(vector), e.dtype());
  const Exprs elements = Split(vector);
  const auto bits = [&](int lane) { return Bitcast(UnsignedOf(from), elements[lane]); };
  Exprs lanes;
  for (int lane = 0; lane < e.lanes(); ++lane) {
    const int first = lane * to / from;
    Expr joint = Cast(UnsignedOf(to), ShiftRight(bits(first), 8 * (lane * to % from)));
    for (int more = 1; more < to / from; ++more)
      joint = Or(joint, ShiftLeft(Cast(UnsignedOf(to), bits(first + more)), 8 * from * more));
    lanes.push_back(Bitcast(e.dtype(), joint));
  }
  return lanes;
}

Exprs ExprWriter::SplitDot(const Expr& dot) {
  Check(dot.dtype() == DType::kI32 && SizeOf(dot.arg(1).dtype()) == 1, "a GPU lacks a dot product");
  const Exprs a = Split(Regroup(DType::kU32, dot.arg(1)));
  const Exprs b = Split(Regroup(DType::kU32, dot.arg(2)));
  Exprs sums = Split(dot.arg(0));
  for (int lane = 0; lane < dot.lanes(); ++lane) {
    const std::vector<std::string> operands = {Name(sums[lane]).code, Name(a[lane]).code,
                                               Name(b[lane]).code};
    const Text call{fmt::format("dot_{}_{}({})", PtxFactorName(dot.arg(1).dtype()),
                                PtxFactorName(dot.arg(2).dtype()), Join(operands, ", ")),
                    false};
    sums[lane] = ScalarCalled(NameFor("int", call), DType::kI32);
  }
  return sums;
}

Exprs ExprWriter::SplitLoad(const Expr& load) {
  const int width = WidthOf(load);
  return width == 1 ? SplitEachLane(load) : LoadVectors(load, width, load.dtype());
}

// Moves `width` elements at once, and gives their bits as lanes of the type `as`.
Exprs ExprWriter::LoadVectors(const Expr& load, int width, DType as) {
  const int buffer = SourceOf(load);
  used_buffers_.insert(buffer);
  const int count = width * SizeOf(load.dtype()) / SizeOf(as);
  const std::string type = VectorType(as, count);
  const Exprs places = Split(load.arg(0));
  const Exprs fills = IsGuarded(load) ? Split(Regroup(as, load.arg(2))) : Exprs();
  Exprs lanes;
  for (int first = 0; first < load.lanes(); first += width) {
    bool stable = !written_.contains(buffer);
    const auto name = [&](const Expr& scalar) {
      const Text text = Name(scalar);
      stable &= text.stable;
      return text.code;
    };
    std::string code =
        fmt::format("*(const {}*)&{}[{}]", type, BufferName(buffer), name(places[first]));
    if (IsGuarded(load)) {
      std::vector<std::string> others;
      for (const Expr& fill : std::span(fills).subspan(lanes.size(), count))
        others.push_back(fmt::format("({}){}", StoredTypeName(as), name(fill)));
      code = fmt::format("{} ? {} : {}{{{{{}}}}}", name(Split(load.arg(1))[0]), code, type,
                         Join(others, ", "));
    }
    const Text vector = NameFor(type, {code, stable});
    for (int lane = 0; lane < count; ++lane) {
      const std::string element = fmt::format("{}.lane[{}]", vector.code, lane);
      lanes.push_back(
          ScalarCalled({as == DType::kBool ? "(bool)" + element : element, vector.stable}, as));
    }
  }
  return lanes;
}

// The most lanes that one aligned instruction can move.
int ExprWriter::WidthOf(int buffer, const Expr& index) {
  if (index.op() != Op::kRamp || !IsInteger(index.arg(1), 1)) return 1;
  const KernelBuffer& memory = buffers_[buffer];
  const int64_t aligned = std::min(memory.alignment, kWidestAccess) / SizeOf(memory.dtype);
  const int64_t whole = index.lanes() & -index.lanes();
  const int64_t width = std::min({aligned, whole, indices_.Of(Split(index.arg(0))[0]).divisor});
  return static_cast<int>(std::max<int64_t>(width, 1));
}

int ExprWriter::WidthOf(const Expr& load) {
  return IsGuarded(load) && load.arg(1).lanes() > 1 ? 1 : WidthOf(SourceOf(load), load.arg(0));
}

ExprWriter::Text ExprWriter::Spell(const Expr& scalar) {
  if (scalar.op() == Op::kConstant) return {SpellConstant(scalar)};
  if (scalar.op() == Op::kVariable) return names_of_scalars_.at(scalar.get()).second;
  bool stable = true;
  std::vector<std::string> args;
  for (const Expr& arg : scalar.args()) {
    const Text name = Name(arg);
    stable &= name.stable;
    args.push_back(name.code);
  }
  if (scalar.op() != Op::kLoad) return {SpellOperation(scalar, args, indices_), stable};

  const int buffer = SourceOf(scalar);
  used_buffers_.insert(buffer);
  const std::string element = fmt::format("{}[{}]", BufferName(buffer), args[0]);
  return {IsGuarded(scalar) ? fmt::format("{} ? {} : {}", args[1], element, args[2]) : element,
          stable && !written_.contains(buffer)};
}

ExprWriter::Text ExprWriter::Name(const Expr& scalar) {
  if (scalar.args().empty()) return Spell(scalar);
  if (const auto found = named_in_statement_.find(scalar.get()); found != named_in_statement_.end())
    return found->second.second;
  Text name = NameFor(TypeName(scalar.dtype(), indices_.Of(scalar)), Spell(scalar));
  named_in_statement_[scalar.get()] = {scalar, name};
  return name;
}

// The constant keeps its value, so it is stable whatever it was made from.
ExprWriter::Text ExprWriter::NameFor(std::string_view type, const Text& value) {
  const std::string key = fmt::format("{} {}", type, value.code);
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return {found->second};
  }
  const std::string name = NewName("v");
  Line(fmt::format("const {} {} = {};", type, name, value.code));
  if (value.stable) scopes_.back().emplace(key, name);
  return {name};
}

std::string ExprWriter::NewName(std::string_view stem) {
  const auto end = std::ranges::find_if(stem, [](unsigned char c) { return std::isalpha(c) == 0; });
  return fmt::format("{}_{}", std::string_view(stem.begin(), end), names_++);
}

Expr ExprWriter::ScalarCalled(Text name, DType dtype, const IndexFacts& facts) {
  Expr scalar = Variable(name.code, {dtype});
  indices_.Assume(scalar, facts);
  names_of_scalars_[scalar.get()] = {scalar, std::move(name)};
  return scalar;
}

}  // namespace tunesmith
