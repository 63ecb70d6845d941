#include "compiler/tiles/winograd/patch.h"

#include "compiler/tiles/vector_nest.h"

namespace tunesmith {

Patch::Patch(LoopBuilder& loops, const DenseConvolution& form, const WinogradTiling& tiling,
             const Expr& number)
    : loops_(loops), form_(form), tiling_(tiling) {
  const Exprs indices = Unravel(number, PatchGrid(form, tiling));
  for (size_t index = 0; index < indices.size(); ++index) {
    const Expr at = loops.Let("at", indices[index]);
    if (const int slide = form.SlideAlong(form.pixels[index]); slide < 2) {
      positions_[slide] = at * tiling.transforms[slide]->outputs();
    } else {
      others_.emplace_back(form.pixels[index].variable, at);
    }
  }
}

Expr Patch::InputAt(const Expr& row, const Expr& column, const Piece& channels) const {
  Expr guard = IsGuarded(form_.input) ? form_.input.arg(1) : Bool(true);
  Bindings point = PixelAt(0, 0);
  for (const int slide : {0, 1}) {
    const auto& [position, tap, stride] = form_.slides[slide];
    if (HangsOver(slide)) {
      guard = And(guard, Less(position.variable * stride + tap.variable,
                              (position.extent - 1) * stride + tap.extent));
    }
    point.emplace_back(tap.variable, slide == 0 ? row : column);
  }
  const Expr fill = IsGuarded(form_.input) ? form_.input.arg(2) : 0;
  const Expr input =
      Load(SourceOf(form_.input), form_.input.dtype(), form_.input.arg(0), guard, fill);
  return Vectorize(Cast(tiling_.factors, input), form_.channel.variable, channels, point);
}

Expr Patch::HasRow(const Expr& row) const { return IsInside(0, positions_[0] + row); }

Expr Patch::HasColumn(const Expr& column) const {
  const int64_t always =
      AsInteger(form_.slides[1].position.extent % tiling_.transforms[1]->outputs()).value_or(1);
  return AsInteger(column).value_or(always) < always ? Bool(true)
                                                     : IsInside(1, positions_[1] + column);
}

void Patch::Store(const Expr& row, const Expr& column, const Piece& filters,
                  const Expr& sums) const {
  StoreResults(loops_, form_.nest, form_.filter.variable, filters, PixelAt(row, column), sums);
}

Bindings Patch::PixelAt(const Expr& row, const Expr& column) const {
  return others_ + Bindings{{form_.slides[0].position.variable, positions_[0] + row},
                            {form_.slides[1].position.variable, positions_[1] + column}};
}

Expr Patch::IsInside(int slide, const Expr& position) const {
  return HangsOver(slide) ? Less(position, form_.slides[slide].position.extent) : Bool(true);
}

bool Patch::HangsOver(int slide) const {
  return !IsInteger(form_.slides[slide].position.extent % tiling_.transforms[slide]->outputs(), 0);
}

}  // namespace tunesmith
