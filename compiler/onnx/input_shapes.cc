#include "compiler/onnx/input_shapes.h"

#include <algorithm>
#include <set>
#include <span>

#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Dimension = DeclaredInput::Dimension;
using Sizes = std::map<std::string, int64_t>;

// Some exporters name every open dimension "?" or "None", which does not make them equal.
bool IsNamed(const Dimension& dim) {
  return !dim.name.empty() && dim.name != "?" && dim.name != "None";
}

std::string ShapeText(const std::vector<Dimension>& shape) {
  std::vector<std::string> dims;
  for (const Dimension& dim : shape) {
    dims.push_back(dim.size ? std::to_string(*dim.size)
                            : (IsNamed(dim) ? Printable(dim.name) : "?"));
  }
  return "[" + Join(dims, ", ") + "]";
}

void CheckNames(const std::vector<DeclaredInput>& inputs, const ShapeRequest& request) {
  std::vector<std::string> input_names;
  std::set<std::string> dimension_names;
  for (const DeclaredInput& input : inputs) {
    input_names.push_back(Quoted(input.name));
    for (const Dimension& dim : input.shape.value_or(std::vector<Dimension>())) {
      if (!dim.name.empty()) dimension_names.insert(Quoted(dim.name));
    }
  }
  for (const auto& [name, dims] : request.by_input) {
    if (name.empty() ? inputs.size() != 1 : std::ranges::count(input_names, Quoted(name)) == 0) {
      Fail(Status::kUsage, "--shape {}\n  the model's inputs are: {}",
           name.empty() ? "needs an input's name" : "names no input of the model: " + Quoted(name),
           JoinSome(input_names, ", "));
    }
  }
  for (const auto& [name, size] : request.by_dimension) {
    if (dimension_names.contains(Quoted(name))) continue;
    Fail(Status::kUsage, "--dim names no dimension of the model: {}\n  {}", Quoted(name),
         dimension_names.empty()
             ? "it has no named dimensions: use --shape"
             : "its named dimensions are: " +
                   JoinSome(std::vector(dimension_names.begin(), dimension_names.end()), ", "));
  }
}

std::optional<Dims> GivenShape(const DeclaredInput& input, const Dims* of_file,
                               const ShapeRequest& request) {
  std::optional<Dims> given;
  for (const std::string& name : {input.name, std::string()}) {
    if (!request.by_input.contains(name)) continue;
    if (given && given != request.by_input.at(name)) {
      Fail(Status::kUsage, "input {} is given two shapes", Quoted(input.name));
    }
    given = request.by_input.at(name);
  }
  if (of_file != nullptr && given && *given != *of_file) {
    Refuse("the file for input {} has shape {}, but --shape says {}", Quoted(input.name),
           ToString(*of_file), ToString(*given));
  }
  if (of_file != nullptr) given = *of_file;
  if (!given || !input.shape) return given;

  const Status status = of_file != nullptr ? Status::kRefused : Status::kUsage;
  if (given->size() != input.shape->size()) {
    Fail(status, "input {} has shape {}, so it cannot be {}", Quoted(input.name),
         ShapeText(*input.shape), ToString(*given));
  }
  for (size_t axis = 0; axis < given->size(); ++axis) {
    const auto flag = request.by_dimension.find((*input.shape)[axis].name);
    if (flag != request.by_dimension.end() && flag->second != (*given)[axis]) {
      Fail(status, "input {} is given as {}, but --dim says that {} is {}", Quoted(input.name),
           ToString(*given), Quoted(flag->first), flag->second);
    }
  }
  return given;
}

// Fills in named dimensions. Open ones become -1.
Dims KnownShape(const DeclaredInput& input, const Sizes& sizes) {
  Dims dims;
  for (const Dimension& dim : input.shape.value_or(std::vector<Dimension>(1))) {
    dims.push_back(dim.size.value_or(sizes.contains(dim.name) ? sizes.at(dim.name) : -1));
  }
  return dims;
}

struct OpenInput {
  const DeclaredInput& declared;
  Dims known;
};

// The flags that give the open dimensions of these inputs, if all of them have names.
std::optional<std::string> DimFlagsFor(std::span<const OpenInput> inputs) {
  std::vector<std::string> flags;
  for (const auto& [input, known] : inputs) {
    for (size_t axis = 0; axis < known.size(); ++axis) {
      if (known[axis] >= 0) continue;
      if (!input.shape || !IsNamed((*input.shape)[axis])) return std::nullopt;
      const std::string flag = "--dim " + ShellWord((*input.shape)[axis].name + "=1");
      if (std::ranges::count(flags, flag) == 0) flags.push_back(flag);
    }
  }
  return JoinSome(flags, " ");
}

// A decoder has dozens of such inputs, and a few names for all their dimensions.
[[noreturn]] void AskForShapes(const std::vector<OpenInput>& open) {
  constexpr size_t kMostShown = 3;
  std::vector<std::string> lines;
  for (auto [input, known] : std::span(open).first(std::min(open.size(), kMostShown))) {
    std::ranges::replace(known, -1, 1);
    lines.push_back(fmt::format(
        "input {} has {}\n  give its shape, for example: --shape {}", Quoted(input.name),
        input.shape ? "an open dimension: " + ShapeText(*input.shape) : "no stated shape",
        ShellWord(input.name + "=" + Join(known, "x"))));
  }
  if (open.size() > kMostShown)
    lines.push_back(fmt::format("and so on, for {} inputs in all", open.size()));
  if (const std::optional<std::string> flags = DimFlagsFor(open)) {
    lines.push_back(fmt::format("  or {} named dimensions: {}",
                                open.size() == 1 ? "its" : "all their", *flags));
  } else if (open.size() > kMostShown) {
    lines.emplace_back("  or take all the shapes from files: --inputs DIR");
  }
  Fail(Status::kUsage, "{}", Join(lines, "\n"));
}

}  // namespace

std::vector<Dims> BindShapes(const std::vector<DeclaredInput>& inputs,
                             const ShapeRequest& request) {
  CheckNames(inputs, request);
  if (request.files && request.files->size() != inputs.size()) {
    Refuse("the model has {}, but --inputs holds {}", Count(std::ssize(inputs), "input"),
           Count(std::ssize(*request.files), "input file"));
  }

  // A shape also gives its named dimensions to the inputs that share them. Exporters reuse names
  // for unrelated dimensions, so shapes may disagree; the name is then open again.
  std::vector<std::optional<Dims>> given;
  Sizes sizes = request.by_dimension;
  for (const DeclaredInput& input : inputs) {
    const Dims* of_file = request.files ? &(*request.files)[given.size()].dims() : nullptr;
    const std::optional<Dims>& dims = given.emplace_back(GivenShape(input, of_file, request));
    for (size_t axis = 0; dims && input.shape && axis < dims->size(); ++axis) {
      if (!IsNamed((*input.shape)[axis])) continue;
      int64_t& size = sizes.emplace((*input.shape)[axis].name, (*dims)[axis]).first->second;
      if (size != (*dims)[axis]) size = -1;
    }
  }

  std::vector<Dims> shapes;
  std::vector<OpenInput> open;
  for (const DeclaredInput& input : inputs) {
    const Dims& dims = shapes.emplace_back(given[shapes.size()].value_or(KnownShape(input, sizes)));
    if (std::ranges::count(dims, -1) > 0) open.push_back({input, dims});
  }
  if (!open.empty()) AskForShapes(open);
  return shapes;
}

std::vector<bool> FindBatchedInputs(const std::vector<DeclaredInput>& inputs,
                                    const std::vector<Dims>& shapes) {
  const auto first = [&](size_t i) {
    return inputs[i].shape && !inputs[i].shape->empty() ? &inputs[i].shape->front() : nullptr;
  };
  std::optional<size_t> leader;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (first(i) == nullptr || first(i)->size != 1 || shapes[i][0] <= 1) continue;
    if (leader && shapes[*leader][0] != shapes[i][0]) {
      Refuse(
          "inputs {} and {} are given different batch sizes: {} and {}\n  if those are no batches, "
          "give --whole-input",
          Quoted(inputs[*leader].name), Quoted(inputs[i].name), shapes[*leader][0], shapes[i][0]);
    }
    leader = i;
  }
  std::vector<bool> batched(inputs.size());
  for (size_t i = 0; leader && i < inputs.size(); ++i) {
    if (first(i) == nullptr || shapes[i][0] != shapes[*leader][0]) continue;
    if (!first(i)->size) {
      Refuse(
          "input {} has its batch fixed at 1, and the open first dimension of input {} may or may "
          "not be that batch\n"
          "  export the model with an open batch dimension, or give --whole-input for one run on "
          "all",
          Quoted(inputs[*leader].name), Quoted(inputs[i].name));
    }
    batched[i] = first(i)->size == 1;
  }
  return batched;
}

}  // namespace tunesmith
