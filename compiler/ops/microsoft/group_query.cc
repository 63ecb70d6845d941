// GroupQueryAttention, in which each item of a batch says how much of the cache is its past.

#include <algorithm>

#include "compiler/graph/facts.h"
#include "compiler/graph/refusals.h"
#include "compiler/ops/attention_parts.h"
#include "compiler/ops/domains.h"
#include "compiler/ops/elementwise.h"
#include "compiler/ops/microsoft/inputs.h"
#include "compiler/ops/shared.h"

namespace tunesmith {
namespace {

// Each item's first rows of `past`, from its start on those of `fresh`, and then zeros. KeepCache
// knows this node by its name.
ValueRef DefineExtendCache(Invocation& op) {
  const ValueRef& past = AsStored(op.Input(0));
  const int axis = op.Axis("axis", RankOf(past));
  Definition node = op.Define(3);
  node.compute().layout = Layout::kRowMajor;
  return node.Finish(
      Map(With(past->shape, axis, op.WantedShape(RankOf(past))[axis]), [&](const Exprs& at) {
        const Expr row = at[axis] - node.input(2)({at[0]});
        return Cast(past->dtype, Select(Less(row, 0), node.input(0).Padded(at, 0),
                                        node.input(1).Padded(With(at, axis, row), 0)));
      }));
}

// Takes position_ids, and how many tokens came before. If none did, only its first element counts.
ValueRef DefinePromptPositions(Invocation& op) {
  Definition node = op.Define(2);
  return node.Finish(Map(op.Input(0, 2)->shape, [&](const Exprs& at) {
    return Select(Equal(node.input(1)({0}), 0), node.input(0).Padded({0, 0}, 0) + at[1],
                  node.input(0)(at));
  }));
}

Expr Excess(const Expr& a, const Expr& b) { return Max(a - b, 0); }

constexpr Primitive kPrimitives[] = {
    {"extend_cache", DefineExtendCache},
    {"prompt_positions", DefinePromptPositions},
    {"excess", OfTwo<Excess>},
};

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(Call& call) : call_(call), graph_(call.graph) {
    for (const char* name :
         {"smooth_softmax", "qk_output", "sliding_window_cache", "kv_cache_bit_width"})
      microsoft::ExpectOff(call, name);
    for (const char* name : {"k_quant_type", "v_quant_type"}) call.Choice(name, {"NONE"});
    // These concern only inputs that are refused.
    for (const char* name : {"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"})
      call.Ignore(name);
    ReadHeads();
    ReadLengths();
  }

  Values Build() {
    const bool interleaved = call_.Flag("rotary_interleaved");
    if (call_.Flag("do_rotary")) {
      const ops::Rotation rotation = ReadRotation(interleaved);
      query_ = ops::Rotate(graph_, query_, 2, rotation);
      key_ = ops::Rotate(graph_, key_, 2, rotation);
    } else {
      for (const size_t unused : {7, 8, 9}) call_.AnyInput(unused);
    }
    const ValueRef keys = Present(3, key_);
    const ValueRef values = Present(4, value_);
    const ValueRef raw =
        ops::Scores(graph_, query_, ops::Widen(graph_, keys), microsoft::StatedScale(call_));
    const ValueRef scores =
        ops::Add(graph_, ops::SoftCap(graph_, raw, call_.Float("softcap", 0)), Bias(raw));
    const ValueRef weights = ops::Softmax(graph_, scores, AxesFrom(3, 4));
    return {ops::JoinHeads(graph_, ops::WeighValues(graph_, weights, ops::Widen(graph_, values))),
            keys, values};
  }

 private:
  void ReadHeads() {
    const int64_t heads = call_.Required<int64_t>("num_heads");
    const int64_t shared = call_.Required<int64_t>("kv_num_heads");
    if (std::min(heads, shared) < 1 || std::max(heads, shared) > kMaxElements)
      Refuse("it has {} query heads and {} key heads", heads, shared);
    const ValueRef first = call_.FloatInput(0);
    ExpectRank(first, 3);
    batch_ = first->shape[0];
    tokens_ = first->shape[1];
    Values parts;
    if (call_.OptionalInput(1) || call_.OptionalInput(2)) {
      const Shape shape = With(first->shape, 2, first->shape[2] / heads * shared);
      parts = {first, ops::Conform(graph_, call_.FloatInput(1), shape, "the key"),
               ops::Conform(graph_, call_.FloatInput(2), shape, "the value")};
    } else {
      const int64_t size = Fixed(first->shape[2]) / (heads + 2 * shared);
      parts = ops::Split(graph_, first, 2, {heads * size, shared * size, shared * size});
    }
    query_ = ops::ByHead(graph_, parts[0], heads);
    key_ = ops::ByHead(graph_, parts[1], shared);
    value_ = ops::ByHead(graph_, parts[2], shared);
  }

  // An item that is shorter than the new tokens is a prompt with padding behind it.
  void ReadLengths() {
    if (call_.AnyInput(3) || call_.AnyInput(4)) {
      for (const size_t index : {3, 4}) ExpectRank(call_.StoredInput(index), 4);
      held_ = call_.StoredInput(3)->shape[2];
    }
    total_ = graph_.Dimension(call_.SizeInput(6));
    graph_.Require(LessEqual(tokens_, total_),
                   "total_sequence_length is {}, less than the {} new tokens", {total_, tokens_});
    const ValueRef given = call_.Input(5);
    ExpectIntegers(given, "seqlens_k");
    graph_.Require(Equal(Product(given->shape), batch_), "seqlens_k has shape {} for {} items",
                   {given->shape, batch_});
    const ValueRef last = ops::Reshape(graph_, ops::Convert(graph_, given, DType::kI64), {batch_});
    lengths_ = ops::Add(graph_, last, ops::Number(DType::kI64, 1));
    ops::RequireUpTo(graph_, lengths_, Min(total_, held_ + tokens_), "seqlens_k + 1");
    starts_ = ops::Invoke(graph_, "excess", {lengths_, ops::Sizes(graph_, {tokens_})});
  }

  ValueRef PerItem(const ValueRef& vector, int rank) const {
    return ops::Reshape(graph_, vector, With(Shape(rank, 1), 0, batch_));
  }

  // As [batch, tokens].
  ValueRef Places(const Expr& limit) {
    const ValueRef steps = ops::Positions(graph_, tokens_);
    if (!call_.OptionalInput(9)) {
      graph_.Require(LessEqual(total_, limit), "it has {} tokens, and angles for {} positions",
                     {total_, limit});
      return ops::Add(graph_, PerItem(starts_, 2), steps);
    }
    ExpectIntegers(call_.Input(9), "position_ids");
    const ValueRef ids = ops::Conform(graph_, ops::Convert(graph_, call_.Input(9), DType::kI64),
                                      {batch_, tokens_}, "position_ids");
    const ValueRef places =
        ops::Invoke(graph_, "prompt_positions", {ids, ops::Sizes(graph_, {total_ - tokens_})});
    return ops::RequireUpTo(graph_, places, limit - 1, "position_ids");
  }

  ops::Rotation ReadRotation(bool interleaved) {
    const ValueRef cosines = call_.FloatInput(7);
    ExpectRank(cosines, 2);
    const ValueRef sines = ops::Conform(graph_, call_.FloatInput(8), cosines->shape, "sin_cache");
    const ValueRef places = Places(cosines->shape[0]);
    return {ops::Gather(graph_, cosines, 0, places), ops::Gather(graph_, sines, 0, places),
            2 * Fixed(cosines->shape[1]), interleaved};
  }

  // A past with room to spare keeps its length.
  ValueRef Present(size_t input, const ValueRef& fresh) {
    const DType dtype = call_.StoredInput(0)->dtype;
    const Shape shape = With(fresh->shape, 2, held_);
    const ValueRef past = call_.AnyInput(input)
                              ? ops::Conform(graph_, call_.StoredInput(input), shape, "a past")
                              : ops::Zeros(graph_, dtype, shape);
    if (past->dtype != dtype)
      RefuseUnsupported("a past of {} for a query of {} is not supported", Name(past->dtype),
                        Name(dtype));
    const Values inputs = {past, ops::Convert(graph_, fresh, dtype), starts_};
    return ops::Invoke(graph_, "extend_cache", inputs, {{"axis", 2}},
                       {With(past->shape, 2, graph_.Dimension(Max(total_, held_)))});
  }

  ValueRef Bias(const ValueRef& scores) {
    ops::AttentionBias bias(graph_, scores);
    const int64_t window = call_.Int("local_window_size", -1);
    const bool causal = call_.Flag("causal", true);
    if (window != -1 && (window < 1 || !causal))
      RefuseUnsupported("local_window_size is {}, and must be -1, or positive if causal", window);
    if (causal) {
      bias.AddWindow(PerItem(starts_, 4), window < 0 ? -1 : window - 1, 0);
    } else {
      bias.AddLengths(PerItem(lengths_, 4));
    }
    if (call_.OptionalInput(10)) bias.AddMask(call_.FloatInput(10));
    return bias.sum();
  }

  Call& call_;
  GraphBuilder& graph_;
  ValueRef query_;
  ValueRef key_;
  ValueRef value_;
  Expr batch_;
  Expr tokens_;    // The new ones.
  Expr held_ = 0;  // The length of the past's tensors.
  Expr total_;
  ValueRef lengths_;  // Of each item, with its new tokens.
  ValueRef starts_;   // Where those go.
};

constexpr Operator kOperators[] = {
    {"GroupQueryAttention", [](Call& c) { return GroupQueryAttention(c).Build(); },
     "No quantised or sliding cache, `head_sink`, `smooth_softmax`, norm weights, `query_seqlens` "
     "or `output_qk`."},
};

}  // namespace

std::span<const Primitive> GroupQueryPrimitives() { return kPrimitives; }
std::span<const Operator> GroupQueryOperators() { return kOperators; }

}  // namespace tunesmith
