// Einsum, as a chain of matrix products from left to right.

#include <algorithm>
#include <cctype>

#include "compiler/ops/operators.h"
#include "compiler/ops/shared.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// A character for each axis. Those under an ellipsis get codes below any letter, up to kMaxRank
// for the last.
using Labels = std::string;

struct Factor {
  ValueRef value;
  Labels labels;
};

bool Has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Those of `labels` that are among `others`, or that are not.
Labels Among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return Has(others, label) != wanted; });
  return labels;
}

// An ellipsis in `term` stands for `hidden` axes.
Labels ParseTerm(std::string term, int hidden) {
  Labels ellipsis;
  for (int axis = hidden; axis > 0; --axis)
    ellipsis.push_back(static_cast<char>(kMaxRank + 1 - axis));
  const size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }))
    Refuse("its equation has the term {}", Quoted(term));
  return dots == std::string::npos ? term : term.insert(dots, ellipsis);
}

class Contraction {
 public:
  Contraction(GraphBuilder& graph, const std::vector<Factor>& factors) : graph_(graph) {
    for (const Factor& factor : factors) {
      for (size_t axis = 0; axis < factor.labels.size(); ++axis) {
        Expr& size = sizes_.try_emplace(factor.labels[axis], 1).first->second;
        size = ops::Broadcast(graph, {size}, {factor.value->shape[axis]})[0];
      }
    }
  }

  // Broadcasts a factor, and takes the diagonal of the axes that share a label.
  Factor Distinct(const Factor& factor) const {
    Labels labels;
    for (const char label : factor.labels) {
      if (!Has(labels, label)) labels.push_back(label);
    }
    Dims axes;
    for (const char label : factor.labels) axes.push_back(static_cast<int64_t>(labels.find(label)));
    const ValueRef full = ops::Expand(graph_, factor.value, ShapeOf(factor.labels));
    return {ops::View(graph_, "diagonal", {{"axes", axes}}, full, ShapeOf(labels),
                      [&](const Exprs& at) {
                        Exprs source;
                        for (const int64_t axis : axes) source.push_back(at[axis]);
                        return source;
                      }),
            labels};
  }

  // Sums over the axes that `labels` leaves out, and puts the rest in its order.
  ValueRef Arranged(const Factor& factor, const Labels& labels) const {
    AxisSet summed;
    for (const char label : factor.labels) summed.push_back(!Has(labels, label));
    const Labels kept = Among(factor.labels, labels);
    const ValueRef sum =
        kept == factor.labels
            ? factor.value
            : ops::Reshape(graph_, ops::ReduceSum(graph_, factor.value, summed), ShapeOf(kept));
    Dims permutation;
    for (const char label : labels) permutation.push_back(static_cast<int64_t>(kept.find(label)));
    return ops::Transpose(graph_, sum, permutation);
  }

  Factor Multiply(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels shared = Among(a.labels, b.labels);
    const Labels batch = Among(shared, needed);
    const Labels depth = Among(shared, needed, false);
    const Labels rows = Among(Among(a.labels, shared, false), needed);
    const Labels columns = Among(Among(b.labels, shared, false), needed);
    const auto matrices = [&](const Factor& factor, const Labels& first, const Labels& second) {
      return ops::Reshape(
          graph_, Arranged(factor, batch + first + second),
          Concatenate({ShapeOf(batch), {Product(ShapeOf(first)), Product(ShapeOf(second))}}));
    };
    const ValueRef left = matrices(a, rows, depth);
    const ValueRef product = ops::MatMul(graph_, left, matrices(b, depth, columns));
    return {ops::Reshape(graph_, product, ShapeOf(batch + rows + columns)), batch + rows + columns};
  }

 private:
  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    CheckedProduct(shape);
    return shape;
  }

  GraphBuilder& graph_;
  std::map<char, Expr> sizes_;
};

Values Einsum(Call& call) {
  std::string equation = call.Required<std::string>("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string terms = equation.substr(0, arrow) + ",";
  if (std::ranges::count(terms, ',') != call.input_count())
    Refuse("its equation {} needs a term for each input", Quoted(equation));

  std::vector<Factor> factors;
  Labels all;
  int most_hidden = 0;
  for (const ValueRef& input : call.AllInputs()) {
    const std::string term = terms.substr(0, terms.find(','));
    terms.erase(0, term.size() + 1);
    const int hidden = RankOf(input) - static_cast<int>(ParseTerm(term, 0).size());
    all += factors.emplace_back(Factor{input, ParseTerm(term, hidden)}).labels;
    if (factors.back().labels.size() != RankOf(input))
      Refuse("the term {} does not fit {}", Quoted(term), ToString(input->shape));
    if (input->dtype == DType::kBool) Refuse("it does not take bool");
    most_hidden = std::max(most_hidden, hidden);
  }

  // With no arrow, the result has the letters that come once, in the alphabet's order.
  Labels single = all;
  std::erase_if(
      single, [&](char label) { return label <= kMaxRank || std::ranges::count(all, label) > 1; });
  std::ranges::sort(single);
  const Labels result = ParseTerm(
      arrow == std::string::npos ? "..." + single : equation.substr(arrow + 2), most_hidden);
  for (const char label : result) {
    if (!Has(all, label) || std::ranges::count(result, label) > 1)
      Refuse("the result of {} repeats a letter, or has a new one", Quoted(equation));
  }

  const Contraction contraction(call.graph, factors);
  Factor product = contraction.Distinct(factors[0]);
  all.erase(0, factors[0].labels.size());
  for (size_t index = 1; index < factors.size(); ++index) {
    all.erase(0, factors[index].labels.size());
    Factor next = contraction.Distinct(factors[index]);
    // The result's last axis is best a product's columns, as it is in Keras's attention.
    if (!result.empty() && !Has(next.labels, result.back()) && Has(product.labels, result.back()) &&
        !next.value->constant)
      std::swap(product, next);
    product = contraction.Multiply(product, next, result + all);
  }
  return {contraction.Arranged(product, result)};
}

constexpr Operator kOperators[] = {{"Einsum", Einsum}};

}  // namespace

std::span<const Operator> EinsumOperators() { return kOperators; }

}  // namespace tunesmith
