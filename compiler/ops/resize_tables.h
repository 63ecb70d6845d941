#pragma once

#include <string>
#include <vector>

#include "compiler/ops/basic.h"

// The tables that say where each position of a resized axis reads, and with what weights.

namespace tunesmith {

constexpr char kCrop[] = "tf_crop_and_resize";

inline Expr Real(const Expr& x) { return Cast(DType::kF64, x); }

struct ResizedAxis {
  int index;
  Expr from;
  Expr to;
  Expr scale;
  Values crop;  // Its start and its end, from 0 to 1.
};

struct Sampling {
  // As Resize spells them, with its default first.
  static std::vector<std::string> Modes();
  static std::vector<std::string> Coordinates();
  static std::vector<std::string> Roundings();

  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  double cubic_a = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
  float outside = 0;
  bool shrinking_rounds_up = false;  // As Resize did in opset 10, which had no `nearest_mode`.
};

class ResizeTables {
 public:
  ResizeTables(Sampling sampling, ResizedAxis axis);

  // Where each output position lies in the input. The others are made of this.
  ValueRef Centres(GraphBuilder& graph) const;
  ValueRef Nearest(GraphBuilder& graph, const ValueRef& centres) const;
  ValueRef Inside(GraphBuilder& graph, const ValueRef& centres) const;
  // As [positions, taps]. The weights are yet to be divided by their sum.
  ValueRef Sources(GraphBuilder& graph, const ValueRef& centres) const;
  ValueRef Weights(GraphBuilder& graph, const ValueRef& centres) const;

 private:
  OpAttributes Attributes() const;
  Expr Source(const Expr& x, const Exprs& crop) const;
  Expr IndexAt(const Expr& position) const;
  Expr Stretch() const;
  ValueRef ByTap(GraphBuilder& graph, std::string name, const ValueRef& centres,
                 const std::function<Expr(const Expr& position, const Expr& centre)>& entry) const;

  Sampling sampling_;
  ResizedAxis axis_;
};

}  // namespace tunesmith
