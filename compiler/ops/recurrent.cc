// RNN, GRU and LSTM. One matrix product takes in all the steps, and a loop has the product with the
// state.

#include "compiler/ops/recurrent.h"

#include <algorithm>
#include <cctype>

#include "compiler/graph/refusals.h"
#include "compiler/ops/control.h"
#include "compiler/ops/gates.h"
#include "compiler/ops/operators.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shared.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Each function that takes an alpha or a beta gets the next of the list.
std::vector<GateFunction> ReadActivations(Call& call, const std::vector<std::string>& usual,
                                          size_t directions) {
  std::vector<std::string> names =
      call.Find<std::vector<std::string>>("activations").value_or(std::vector<std::string>());
  for (size_t direction = names.empty() ? 0 : directions; direction < directions; ++direction)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < usual.size() * directions)
    Refuse("it needs {} activations", usual.size() * directions);
  std::vector<float> alphas =
      call.Find<std::vector<float>>("activation_alpha").value_or(std::vector<float>());
  std::vector<float> betas =
      call.Find<std::vector<float>>("activation_beta").value_or(std::vector<float>());
  const auto take = [](std::optional<float>& parameter, std::vector<float>& list) {
    if (!parameter || list.empty()) return;
    parameter = list.front();
    list.erase(list.begin());
  };
  std::vector<GateFunction> functions;
  for (std::string name : names) {
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    const GateFunction* known = FindGateFunction(name);
    if (known == nullptr) RefuseUnsupported("the activation {} is not supported", Quoted(name));
    take(functions.emplace_back(*known).alpha, alphas);
    take(functions.back().beta, betas);
  }
  return functions;
}

// What one direction's gates get from its input, or from its state.
struct Weights {
  ValueRef floats;           // [gates * size, features]
  ops::Quantized quantized;  // Or else these, the other way round.

  ValueRef Apply(GraphBuilder& graph, const ValueRef& x, const Expr& first,
                 const Expr& count) const {
    if (floats) return ops::MatMul(graph, x, ops::Part(graph, floats, 0, first, count), true);
    const ValueRef rounded = ops::Dequantize(graph, ops::QuantizeDynamically(graph, x));
    return ops::Part(graph, ops::MatMul(graph, rounded, ops::Dequantize(graph, quantized)),
                     RankOf(x) - 1, first, count);
  }
};

// One direction of a layer.
struct Cell {
  Expr size;
  Gating gating;
  Weights recurrence;
  ValueRef late_bias;  // Of a GRU that resets after the product, as wide as the gates.
  ValueRef peepholes;

  ValueRef Part(GraphBuilder& graph, const ValueRef& gates, int gate) const {
    return ops::Part(graph, gates, RankOf(gates) - 1, gate * size, size);
  }

  // What `gates` of them, from `first` on, get from a state.
  ValueRef Recur(GraphBuilder& graph, const ValueRef& state, int first, int gates) const {
    return recurrence.Apply(graph, state, first * size, gates * size);
  }

  ValueRef Combine(GraphBuilder& graph, std::string_view name, const Values& inputs) const {
    ExpectSameType(inputs);
    return ops::Invoke(graph, name, inputs, gating.Attributes());
  }
};

// These take what the gates get from the input, and the states. They return the next states.
Values RnnStep(GraphBuilder& graph, const Cell& cell, const ValueRef& input, const Values& states) {
  const ValueRef sum = ops::Add(graph, cell.Recur(graph, states[0], 0, 1), input);
  return {cell.Combine(graph, "rnn_state", {sum})};
}

// The gates are update, reset and candidate.
Values GruStep(GraphBuilder& graph, const Cell& cell, const ValueRef& input, const Values& states) {
  const ValueRef& state = states[0];
  if (cell.late_bias) {
    const ValueRef recurred = ops::Add(graph, cell.Recur(graph, state, 0, 3), cell.late_bias);
    Values parts = {state};
    for (int gate = 0; gate < 3; ++gate) {
      for (const ValueRef& source : {input, recurred})
        parts.push_back(cell.Part(graph, source, gate));
    }
    return {cell.Combine(graph, "gru_late_reset", parts)};
  }
  const ValueRef first_two = ops::Part(graph, input, 1, 0, 2 * cell.size);
  const ValueRef gates = ops::Add(graph, cell.Recur(graph, state, 0, 2), first_two);
  const ValueRef reset = cell.Combine(graph, "gru_reset", {state, cell.Part(graph, gates, 1)});
  const Values parts = {state, cell.Part(graph, gates, 0), cell.Part(graph, input, 2),
                        cell.Recur(graph, reset, 2, 1)};
  return {cell.Combine(graph, "gru_state", parts)};
}

// The gates are input, output, forget and candidate.
Values LstmStep(GraphBuilder& graph, const Cell& cell, const ValueRef& input,
                const Values& states) {
  const ValueRef gates = ops::Add(graph, cell.Recur(graph, states[0], 0, 4), input);
  const auto gate = [&](int index, const ValueRef& memory) {
    const ValueRef part = cell.Part(graph, gates, index);
    return cell.peepholes
               ? ops::Add(graph, ops::Mul(graph, cell.Part(graph, cell.peepholes, index), memory),
                          part)
               : part;
  };
  const ValueRef memory =
      cell.Combine(graph, "lstm_memory",
                   {states[1], gate(0, states[1]), gate(2, states[1]), cell.Part(graph, gates, 3)});
  return {cell.Combine(graph, "lstm_output", {gate(1, memory), memory}), memory};
}

struct Kind {
  int gates;
  size_t states;
  std::vector<std::string> activations;
  Values (*step)(GraphBuilder&, const Cell&, const ValueRef& input, const Values& states);
  bool resets_late = false;
  bool couples = false;
  bool is_quantized = false;
};

class Layer {
 public:
  Layer(Call& call, Kind kind)
      : call_(call),
        graph_(call.graph),
        kind_(std::move(kind)),
        direction_(call.Choice("direction", {"forward", "reverse", "bidirectional"})),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        batch_first_(call.Flag("layout")),
        functions_(ReadActivations(call, kind_.activations, directions_)),
        x_(TimeFirst(call.FloatInput(0))) {
    call.Ignore("output_sequence");
    ExpectRank(call.Input(2), 3);
    size_ = Fixed(call.Input(2)->shape[kind_.is_quantized ? 1 : 2]);
    if (call.Int("hidden_size", size_) != size_)
      Refuse("hidden_size is not the {} of its weights", size_);
    if (call.OptionalInput(4)) {
      const ValueRef lengths = ops::RequireUpTo(
          graph_, ops::Conform(graph_, call.Input(4), {x_->shape[1]}, "sequence_lens"),
          x_->shape[0], "sequence_lens");
      active_ = ops::InsertAxis(
          graph_,
          ops::Less(graph_, ops::InsertAxis(graph_, ops::Positions(graph_, x_->shape[0]), 1),
                    lengths),
          2);
    }
  }

  Values Build() {
    std::vector<Values> parts(1 + kind_.states);
    for (int direction = 0; direction < directions_; ++direction) {
      const Values results = Run(direction);
      for (size_t state = 0; state < kind_.states; ++state)
        parts[1 + state].push_back(ops::InsertAxis(graph_, results[state], 0));
      if (call_.Wants(0)) parts[0].push_back(ops::InsertAxis(graph_, results.back(), 1));
    }
    Values outputs;
    for (const Values& part : parts) {
      const int axis = outputs.empty() ? 1 : 0;
      const ValueRef joined = part.empty() ? nullptr : ops::Concat(graph_, part, axis);
      outputs.push_back(joined && batch_first_ ? ops::MoveAxis(graph_, joined, axis + 1, 0)
                                               : joined);
    }
    return outputs;
  }

 private:
  ValueRef TimeFirst(const ValueRef& x) const {
    ExpectRank(x, 3);
    return batch_first_ ? ops::MoveAxis(graph_, x, 1, 0) : x;
  }

  // One direction's part of an input, or zeros.
  ValueRef Given(const ValueRef& input, int direction, const Shape& shape,
                 std::string_view what) const {
    if (!input) return ops::Zeros(graph_, x_->dtype, shape);
    return ops::Pick(graph_, ops::Conform(graph_, input, Concatenate({{directions_}, shape}), what),
                     0, direction);
  }

  // Of input 1 or 2.
  Weights WeightsOf(size_t input, int direction, const Expr& features, std::string_view what) {
    const int64_t width = kind_.gates * size_;
    if (!kind_.is_quantized) return {Given(call_.Input(input), direction, {width, features}, what)};
    const auto parameter = [&](const ValueRef& all) {
      return Given(all, direction, RankOf(all) == 1 ? Shape() : Shape{width},
                   "a scale or a zero point");
    };
    return {nullptr,
            {Given(call_.Input(input), direction, {features, width}, what),
             parameter(call_.FloatInput(6 + 2 * input)), parameter(call_.Input(7 + 2 * input))}};
  }

  // The last states, then the outputs of all steps if they are wanted.
  Values Run(int direction) {
    const int64_t width = kind_.gates * size_;
    const auto first_function = functions_.begin() + direction * std::ssize(kind_.activations);
    Cell cell{.size = size_,
              .gating = {{first_function, first_function + std::ssize(kind_.activations)},
                         call_.Find<float>("clip"),
                         kind_.couples},
              .recurrence = WeightsOf(2, direction, size_, "R")};
    if (call_.OptionalInput(7)) cell.peepholes = Given(call_.Input(7), direction, {3 * size_}, "P");
    const Values biases = ops::Split(
        graph_, Given(call_.OptionalInput(3), direction, {2 * width}, "B"), 0, {width, width});
    if (kind_.resets_late) cell.late_bias = biases[1];
    const ValueRef bias = kind_.resets_late ? biases[0] : ops::Add(graph_, biases[0], biases[1]);
    const Weights weights = WeightsOf(1, direction, x_->shape[2], "W");
    const ValueRef inputs = ops::Add(graph_, weights.Apply(graph_, x_, 0, width), bias);

    Values initial;
    for (size_t state = 0; state < kind_.states; ++state) {
      const ValueRef given = call_.OptionalInput(5 + state);
      initial.push_back(Given(given ? TimeFirst(given) : nullptr, direction, {x_->shape[1], size_},
                              "an initial state"));
    }
    const bool backwards = direction == 1 || direction_ == "reverse";
    const Expr steps = x_->shape[0];
    Values results =
        ops::Loop(graph_, steps, Bool(true), initial,
                  [&](GraphBuilder& body, const Expr& index, const Values& states) {
                    return Step(body, cell, inputs, backwards ? steps - 1 - index : index, states);
                  });
    if (backwards && call_.Wants(0)) results.back() = ops::Reverse(graph_, results.back(), 0);
    return results;
  }

  // An item that is past its length keeps its states and gives zeros.
  ops::Iteration Step(GraphBuilder& body, const Cell& cell, const ValueRef& inputs,
                      const Expr& time, const Values& states) const {
    Values next = kind_.step(body, cell, ops::Pick(body, inputs, 0, time), states);
    ValueRef output = next[0];
    if (active_) {
      const ValueRef active = ops::Pick(body, active_, 0, time);
      output = ops::Where(body, active, output, ops::Number(output->dtype, 0));
      for (size_t state = 0; state < next.size(); ++state)
        next[state] = ops::Where(body, active, next[state], states[state]);
    }
    const auto is_bounded = [](const GateFunction& f) {
      return f.name == "sigmoid" || f.name == "tanh";
    };
    return {next, call_.Wants(0) ? Values{output} : Values(), Bool(true),
            !kind_.is_quantized && std::ranges::all_of(cell.gating.functions, is_bounded)};
  }

  Call& call_;
  GraphBuilder& graph_;
  Kind kind_;
  std::string direction_;
  int directions_;
  bool batch_first_;
  std::vector<GateFunction> functions_;
  ValueRef x_;  // [steps, batch, features]
  int64_t size_ = 0;
  ValueRef active_;  // [steps, batch, 1], if the items have lengths.
};

Values Rnn(Call& call) { return Layer(call, {1, 1, {"tanh"}, RnnStep}).Build(); }
Values Gru(Call& call) {
  return Layer(call, {3, 1, {"sigmoid", "tanh"}, GruStep, call.Flag("linear_before_reset")})
      .Build();
}
Values Lstm(Call& call, bool is_quantized) {
  const bool couples = call.Flag("input_forget");
  return Layer(call, {4, 2, {"sigmoid", "tanh", "tanh"}, LstmStep, false, couples, is_quantized})
      .Build();
}

constexpr Operator kOperators[] = {
    {"RNN", Rnn}, {"GRU", Gru}, {"LSTM", [](Call& c) { return Lstm(c, false); }}};

}  // namespace

Values DynamicQuantizeLstm(Call& call) { return Lstm(call, true); }

std::span<const Operator> RecurrentOperators() { return kOperators; }

}  // namespace tunesmith
