#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/cuda/spelling.h"
#include "compiler/loops/kernel.h"

namespace tunesmith {

// Writes the lines of one CUDA function. A vector becomes a scalar for each lane, and only its
// loads and stores stay whole, where they are sure to be aligned. Each operation gets a constant of
// its own, which later lines in its scope share.
class ExprWriter {
 public:
  ExprWriter(const std::vector<KernelBuffer>& buffers, const std::set<int>& written)
      : buffers_(buffers), written_(written) {}

  void Line(std::string_view text);
  void Nested(std::string_view header, const std::function<void()>& body);
  std::string TakeLines() { return std::exchange(lines_, ""); }

  // These bring a variable into scope.
  void DeclareSize(const Expr& variable, std::string_view parameter);
  void DeclareIndex(const Expr& variable, std::string_view value, Interval range);
  void Declare(const Expr& variable, const Expr& value, bool assignable);
  void DeclareExchange(const Expr& variable, const Expr& value, int64_t mask);
  void DeclareResult(const Expr& variable, std::string_view call);  // Which returns a Vector.
  std::string LoopHeader(const Expr& variable, const Expr& begin, const Expr& end);

  void Assign(const Expr& variable, const Expr& value);
  void Store(int buffer, const Expr& index, const Expr& value);
  // Starts a copy into shared memory in place of that store, if the hardware has such a copy.
  bool TryCopy(int buffer, const Expr& index, const Expr& value);

  // A name or a constant for a scalar that is a statement's only expression.
  std::string Standalone(const Expr& e);
  // The same for every lane of several.
  std::vector<std::string> Standalone(const Exprs& vectors);
  std::string AddressOf(int buffer, const Expr& index);

  const std::set<int>& used_buffers() const { return used_buffers_; }

 private:
  // C++ text. It is stable if it means the same further down.
  struct Text {
    std::string code;
    bool stable = true;
  };

  void StartStatement();
  Exprs Split(const Expr& e);
  Exprs SplitLoad(const Expr& load);
  Exprs LoadVectors(const Expr& load, int width, DType as);
  int WidthOf(const Expr& load);
  Exprs SplitRegroup(const Expr& e);
  Exprs SplitDot(const Expr& dot);
  Exprs SplitEachLane(const Expr& e);
  int WidthOf(int buffer, const Expr& index);

  Text Spell(const Expr& scalar);
  Text Name(const Expr& scalar);
  Text NameFor(std::string_view type, const Text& value);
  std::string NewName(std::string_view stem);
  Expr ScalarCalled(Text name, DType dtype, const IndexFacts& facts = {});

  const std::vector<KernelBuffer>& buffers_;
  const std::set<int>& written_;
  std::set<int> used_buffers_;
  IndexAnalysis indices_;

  // Each entry holds its key's expression, so that the address is not used again.
  template <typename T>
  using ByNode = std::unordered_map<const ExprNode*, std::pair<Expr, T>>;
  ByNode<Exprs> lanes_of_variables_;
  ByNode<Text> names_of_scalars_;
  ByNode<Exprs> split_in_statement_;
  ByNode<Text> named_in_statement_;

  std::vector<std::map<std::string, std::string>> scopes_{1};  // The names of stable texts.
  std::string lines_;
  int names_ = 0;
};

}  // namespace tunesmith
