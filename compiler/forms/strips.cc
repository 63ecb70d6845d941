#include "compiler/forms/strips.h"

#include <algorithm>
#include <map>

#include "compiler/expr/size.h"
#include "compiler/forms/parts.h"
#include "compiler/workload/nest.h"

namespace tunesmith {
namespace {

// Rows are as coarse as they can be while the temporaries of one stay under this.
constexpr int64_t kLongestRowBytes = 128 << 10;

using Member = Strips::Member;

// Which part of a temporary one row of the output needs.
struct Need {
  std::optional<size_t> row_dimension;
  int64_t scale = 0;
  Interval reach;
  std::map<size_t, Expr> item;  // By dimension.

  bool Join(const Need& other) {
    reach = {std::min(reach.min, other.reach.min), std::max(reach.max, other.reach.max)};
    return row_dimension == other.row_dimension && scale == other.scale &&
           std::ranges::equal(item, other.item, [](const auto& a, const auto& b) {
             return a.first == b.first && Same(a.second, b.second);
           });
  }
};

bool StaysInBounds(const Expr& index, const Expr& size, const Axes& axes) {
  return NeverNegative(index, axes) && StaysBelow(index, size, axes);
}

// Follows one axis of the output back through the stages.
class StripMatcher {
 public:
  StripMatcher(const Workload& workload, const Axes& outer, const Axis& row)
      : form_{workload, {}, std::vector<Member>(workload.stages.size())} {
    form_.members.back().row = row;
    for (const Axis& axis : outer) {
      form_.items.push_back(
          {SizeVariable("item" + axis.variable->name, RangeOf(axis.extent).max), axis.extent});
      form_.members.back().item.emplace_back(axis.variable, form_.items.back().variable);
    }
  }

  std::optional<Strips> Match() && {
    const std::vector<Stage>& stages = form_.workload.stages;
    for (size_t index = stages.size(); index-- > 0;) {
      Member& member = form_.members[index];
      if (index + 1 < stages.size() && !Supply(stages[index], member)) return std::nullopt;
      if (!NoteNeeds(stages[index], member)) return std::nullopt;
    }
    return std::move(form_);
  }

 private:
  bool NoteNeeds(const Stage& stage, const Member& member) {
    // A second factor is packed once for all the strips of an item.
    if (IsProduct(stage) && (DependsOn(stage.term.arg(1), member.row.variable) ||
                             IsTemporary(SourceOf(Unwidened(stage.term.arg(1))))))
      return false;
    return std::ranges::all_of(ReadsOf(stage), [&](const Expr& read) {
      if (!IsTemporary(SourceOf(read))) return true;
      const std::optional<Need> need = NeedOf(read, stage.spatial + stage.reduced, member);
      return need && needs_.try_emplace(SourceOf(read), *need).first->second.Join(*need);
    });
  }

  std::optional<Need> NeedOf(const Expr& read, const Axes& axes, const Member& reader) const {
    const Shape& shape = form_.workload.operands[SourceOf(read)].shape;
    Need need;
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const Expr index = Substitute(read.arg(dimension), reader.item);
      if (!FindAll(index, Op::kRead).empty()) return std::nullopt;
      if (DependsOn(index, reader.row.variable)) {
        const int64_t stride = FixedStrideOf(index, reader.row.variable).value_or(0);
        const auto reach = BoundsOf(Substitute(index, {{reader.row.variable, 0}}), axes);
        if (need.row_dimension || stride <= 0 || !reach) return std::nullopt;
        need.row_dimension = dimension;
        need.scale = stride * reader.scale;
        need.reach = {stride * reader.shift + reach->min,
                      stride * (reader.shift + reader.span - 1) + reach->max};
      } else if (DependsOnAny(index, form_.items)) {
        const Expr point = WithoutUnitAxes(index, axes);
        if (DependsOnAny(point, axes) ||
            (read->padded && !StaysInBounds(point, shape[dimension], form_.items)))
          return std::nullopt;
        need.item[dimension] = point;
      }
    }
    return need.row_dimension ? std::optional(need) : std::nullopt;
  }

  // Fits a stage to what the later ones need of its temporary.
  bool Supply(const Stage& stage, Member& member) {
    const auto need = needs_.extract(stage.operand);
    if (need.empty()) return false;
    const auto& [row_dimension, scale, reach, item] = need.mapped();
    const Operand& operand = form_.workload.operands[stage.operand];
    const auto own_axis = [&](size_t dimension) {
      const Expr& index = stage.at[dimension];
      return index.op() == Op::kVariable && std::ranges::count_if(stage.at, [&](const Expr& other) {
                                              return DependsOn(other, index);
                                            }) == 1;
    };
    if (!own_axis(*row_dimension)) return false;
    member = {{stage.at[*row_dimension], operand.shape[*row_dimension]},
              scale,
              reach.min,
              reach.max - reach.min + 1};
    Shape row = operand.shape;
    row[*row_dimension] = 1;
    for (const auto& [dimension, index] : item) {
      if (!own_axis(dimension)) return false;
      member.item.emplace_back(stage.at[dimension], index);
      row[dimension] = 1;
    }
    member.row_elements = Product(row);
    member.strides = DenseStrides(row, OrderOf(operand.strides));
    for (const auto& [dimension, index] : item) member.strides[dimension] = 0;
    member.strides[*row_dimension] = member.row_elements;
    return member.overlap() == 0 || AsInteger(member.row_elements);
  }

  bool IsTemporary(int operand) const { return operand >= ArgumentCount(form_.workload); }

  static Expr WithoutUnitAxes(Expr index, const Axes& axes) {
    for (const Axis& axis : axes) {
      if (IsInteger(axis.extent, 1)) index = Substitute(index, {{axis.variable, 0}});
    }
    return index;
  }

  Strips form_;
  std::map<int, Need> needs_;  // By operand.
};

// Within a strip, nothing shows any longer that a read cannot reach its padding.
Stage WithoutIdlePadding(const Stage& stage, const Workload& workload) {
  return RewriteReads(stage, [&](const Expr& read) {
    const Shape& shape = workload.operands[SourceOf(read)].shape;
    for (size_t dimension = 0; read->padded && dimension < shape.size(); ++dimension) {
      if (!StaysInBounds(read.arg(dimension), shape[dimension], stage.spatial + stage.reduced))
        return read;
    }
    return Read(SourceOf(read), read.dtype(), IndicesOf(read));
  });
}

}  // namespace

int64_t Strips::BytesFor(int64_t height) const {
  int64_t bytes = 0;
  for (size_t index = 0; index < members.size(); ++index) {
    bytes += members[index].RowsFor(height) * Typical(members[index].row_elements) *
             SizeOf(workload.stages[index].value.dtype());
  }
  return bytes;
}

Workload Strips::Restricted(const Exprs& firsts, const Exprs& counts) const {
  Workload strip = workload;
  for (const Axis& item : items) strip.sizes.push_back(item.variable);
  for (size_t index = 0; index < members.size(); ++index) {
    const Member& member = members[index];
    const Expr& row = member.row.variable;
    Stage& stage = strip.stages[index];
    stage = Substituted(WithoutIdlePadding(stage, workload),
                        member.item + Bindings{{row, firsts[index] + row}});
    for (Axis& axis : stage.spatial) {
      const auto is_this = [&](const auto& bound) { return Same(bound.first, axis.variable); };
      if (std::ranges::any_of(member.item, is_this)) axis.extent = 1;
      if (Same(axis.variable, row)) axis.extent = counts[index];
    }
    if (stage.operand != 0) strip.operands[stage.operand].strides = member.strides;
    strip.sizes.insert(strip.sizes.end(), {firsts[index], counts[index]});
  }
  return strip;
}

std::optional<Strips> MatchStrips(const Workload& workload) {
  const auto is_empty = [](const Stage& stage) {
    return PointsIn(stage.spatial + stage.reduced) == 0;
  };
  if (!HasOnlyOpenSizes(workload) || !workload.steps.empty() ||
      workload.stages.back().operand != 0 || std::ranges::any_of(workload.stages, is_empty))
    return std::nullopt;
  // The innermost axis is left to the vectors.
  const Axes axes = Flatten(workload, workload.stages.back()).spatial;
  std::optional<Strips> best;
  for (Axes outer; outer.size() + 1 < axes.size(); outer.push_back(axes[outer.size()])) {
    if (auto form = StripMatcher(workload, outer, axes[outer.size()]).Match())
      best = std::move(form);
    const auto is_fixed = [](const Member& member) {
      return AsInteger(member.row_elements).has_value();
    };
    const std::optional<int64_t> row =
        AsInteger(Product(ExtentsOf({axes.begin() + std::ssize(outer) + 1, axes.end()})));
    if (best && row && std::ranges::all_of(best->members, is_fixed) &&
        best->BytesFor(1) + *row * sizeof(float) <= kLongestRowBytes)
      break;
  }
  return best;
}

}  // namespace tunesmith
