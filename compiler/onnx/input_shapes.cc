#include "compiler/onnx/input_shapes.h"

#include <algorithm>
#include <set>

#include "compiler/expr/size.h"
#include "compiler/onnx/open_size_list.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Dimension = DeclaredInput::Dimension;

// Some exporters name every open dimension "?", "None" or "-1", which does not make them equal.
bool IsNamed(const Dimension& dim) {
  return !dim.name.empty() && dim.name != "?" && dim.name != "None" && dim.name != "-1";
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
  const auto may_lack = [&](const std::string& name) {
    if (request.lacked != nullptr) request.lacked->insert(name);
    return request.lacked != nullptr;
  };
  for (const auto& [name, dims] : request.by_input) {
    if (name.empty() ? inputs.size() != 1
                     : std::ranges::count(input_names, Quoted(name)) == 0 && !may_lack(name)) {
      Fail(Status::kUsage, "--shape {}\n  the model's inputs are: {}",
           name.empty() ? "needs an input's name" : "names no input of the model: " + Quoted(name),
           JoinSome(input_names, ", "));
    }
  }
  for (const auto& [name, size] : request.by_dimension) {
    if (dimension_names.contains(Quoted(name)) || may_lack(name)) continue;
    Fail(Status::kUsage, "--dim names no dimension of the model: {}\n  {}", Quoted(name),
         dimension_names.empty()
             ? "it has no named dimensions: use --shape"
             : "its named dimensions are: " +
                   JoinSome(std::vector(dimension_names.begin(), dimension_names.end()), ", "));
  }
}

// Whether `dims` has the wish's rank, and the sizes that it fixes.
bool Fits(const Dims& dims, const ShapeWish& wish) {
  return std::ranges::equal(dims, wish, [](int64_t size, const SizeWish& wanted) {
    return wanted.is_open() || wanted.sizes[0] == size;
  });
}

// What --shape says of an input. Failing that, what its file does, but for what --dim leaves open.
std::optional<ShapeWish> GivenShape(const DeclaredInput& input, const Dims* of_file,
                                    const ShapeRequest& request) {
  std::optional<ShapeWish> flagged;
  for (const std::string& name : {input.name, std::string()}) {
    if (!request.by_input.contains(name)) continue;
    if (flagged && flagged != request.by_input.at(name)) {
      Fail(Status::kUsage, "input {} is given two shapes", Quoted(input.name));
    }
    flagged = request.by_input.at(name);
  }
  if (of_file != nullptr && flagged && !Fits(*of_file, *flagged)) {
    Refuse("the file for input {} has shape {}, but --shape says {}", Quoted(input.name),
           ToString(*of_file), ToString(*flagged));
  }
  std::optional<ShapeWish> given = flagged || of_file == nullptr ? flagged : Exactly(*of_file);
  if (!given || !input.shape) return given;

  const Status status = of_file != nullptr ? Status::kRefused : Status::kUsage;
  const std::string text = of_file != nullptr ? ToString(*of_file) : ToString(*given);
  if (given->size() != input.shape->size()) {
    Fail(status, "input {} has shape {}, so it cannot be {}", Quoted(input.name),
         ShapeText(*input.shape), text);
  }
  for (size_t axis = 0; axis < given->size(); ++axis) {
    const auto flag = request.by_dimension.find((*input.shape)[axis].name);
    if (flag == request.by_dimension.end()) continue;
    if (!flagged && flag->second.is_open()) (*given)[axis] = flag->second;
    if (flag->second != (*given)[axis]) {
      Fail(status, "input {} is given as {}, but --dim says that {} is {}", Quoted(input.name),
           text, Quoted(flag->first), ToString(flag->second));
    }
  }
  return given;
}

// ONNX Runtime's model builder names a decoder's mask so. It is shorter if the past has spare room.
constexpr std::string_view kTotalLength = "total_sequence_length";

// The names and numbers that a name such as "past + new" adds up. None if it is no sum.
std::vector<std::string> TermsOf(const std::string& name) {
  if (name == kTotalLength) return {"past_sequence_length", "sequence_length"};
  std::vector<std::string> terms;
  for (const std::string& term : Split(name, "+")) terms.push_back(Join(Split(term, " "), " "));
  return terms.size() > 1 ? terms : std::vector<std::string>();
}

class Binder {
 public:
  Binder(const std::vector<DeclaredInput>& inputs, const ShapeRequest& request)
      : inputs_(inputs), request_(request), wishes_(request.by_dimension) {
    // A shape also gives its named dimensions to the inputs that share them. Exporters reuse names
    // for unrelated dimensions, so shapes may disagree; the name then says nothing.
    for (size_t index = 0; index < inputs.size(); ++index) {
      const DeclaredInput& input = inputs[index];
      const auto& given = given_.emplace_back(GivenShape(input, FileOf(index), request));
      if (!given && !input.shape) {
        Fail(Status::kUsage, "input {} has no stated shape\n  give it, for example: --shape {}",
             Quoted(input.name), ShellWord(input.name + "=1..8x3"));
      }
      for (size_t axis = 0; given && input.shape && axis < given->size(); ++axis) {
        const Dimension& dim = (*input.shape)[axis];
        if (IsNamed(dim) &&
            wishes_.emplace(dim.name, (*given)[axis]).first->second != (*given)[axis])
          reused_.insert(dim.name);
      }
    }
  }

  BoundShapes Run() && {
    std::vector<Shape> shapes;
    for (size_t index = 0; index < inputs_.size(); ++index)
      shapes.emplace_back(given_[index] ? given_[index]->size() : inputs_[index].shape->size());
    // Sums come last, when their terms have sizes.
    for (const bool sums : {false, true}) {
      for (size_t index = 0; index < shapes.size(); ++index) {
        for (size_t axis = 0; axis < shapes[index].size(); ++axis) {
          const Place place{index, axis, shapes[index].size()};
          if (TermsOf(DeclaredAt(place).name).empty() != sums) shapes[index][axis] = SizeAt(place);
        }
      }
    }
    return {std::move(shapes), std::move(open_).Finish()};
  }

 private:
  struct Place {
    size_t input;
    size_t axis;
    size_t rank;
  };

  const Dims* FileOf(size_t input) const {
    return request_.files ? &(*request_.files)[input].dims() : nullptr;
  }

  Dimension DeclaredAt(const Place& place) const {
    const DeclaredInput& input = inputs_[place.input];
    const Dimension dim = input.shape ? (*input.shape)[place.axis] : Dimension();
    return {dim.size, IsNamed(dim) && !reused_.contains(dim.name) ? dim.name : ""};
  }

  std::optional<SizeWish> WishAt(const Place& place) const {
    if (given_[place.input]) return (*given_[place.input])[place.axis];
    const Dimension& dim = (*inputs_[place.input].shape)[place.axis];
    if (dim.size) return SizeWish{{*dim.size}};
    const auto wish = wishes_.find(dim.name);
    if (wish == wishes_.end() || reused_.contains(dim.name)) return std::nullopt;
    return wish->second;
  }

  Expr SizeAt(const Place& place) {
    const auto [declared, name] = DeclaredAt(place);
    const std::optional<SizeWish> wish = WishAt(place);
    // Leading ones that are given one range are one batch.
    const bool is_batch = declared == 1 && place.axis == 0 && wish && wish->is_open();
    if (name.empty() && !is_batch) return NewSizeAt(place, wish);
    Expr& size = is_batch ? batches_[ToString(*wish)]
                          : (IsLengthOfPast(place, name) ? of_past_ : by_name_)[name];
    if (!size.defined()) size = NewSizeAt(place, wish);
    return size;
  }

  // What a decoder keeps of an encoder's states starts empty, though it is named for their length.
  bool IsLengthOfPast(const Place& place, const std::string& name) const {
    const auto has = [&](const char* word) {
      return inputs_[place.input].name.find(word) != std::string::npos;
    };
    return has("past") && (has("encoder") || has("cross")) && place.axis > 0 &&
           RoleOf(name, place.axis, place.rank) == SizeRole::kLength;
  }

  Expr NewSizeAt(const Place& place, std::optional<SizeWish> wish) {
    const std::string name = DeclaredAt(place).name;
    const std::optional<Sum> sum = SumFor(name);
    // A file's size for a sum is only one of many, if its terms are open.
    const bool flagged = request_.by_dimension.contains(name) || request_.by_input.contains("") ||
                         request_.by_input.contains(inputs_[place.input].name);
    if (sum && !AsInteger(sum->value) && !flagged) wish.reset();
    if (wish && !wish->is_open()) return wish->sizes[0];
    if (sum && sum->is_sure && !wish) return open_.AddSum(name, sum->value);
    const Dims* file = FileOf(place.input);
    return open_.Add(
        {.name = name,
         .label = fmt::format("{}_{}", inputs_[place.input].name, place.axis),
         .role = RoleOf(name, place.axis, place.rank),
         .wish = wish,
         .follows = sum && !wish ? sum->value : Expr(),
         .example = file != nullptr ? std::optional((*file)[place.axis]) : std::nullopt});
  }

  struct Sum {
    Expr value = 0;
    // Exporters write "past + 1" for a mask that is longer whenever a prompt is read.
    bool is_sure = true;
  };

  std::optional<Sum> SumFor(const std::string& name) const {
    const std::vector<std::string> terms = TermsOf(name);
    Sum sum{.is_sure = name != kTotalLength};
    for (const std::string& term : terms) {
      const std::optional<int64_t> number = ParseInteger(term);
      if (number ? *number < 0 || *number > runtime::kMaxOpenSize : !by_name_.contains(term))
        return std::nullopt;
      sum.value = Canonical(sum.value + (number ? open_.LikelyFor(*number) : by_name_.at(term)));
      sum.is_sure &= !number;
    }
    return terms.empty() ? std::nullopt : std::optional(sum);
  }

  const std::vector<DeclaredInput>& inputs_;
  const ShapeRequest& request_;
  std::vector<std::optional<ShapeWish>> given_;
  std::map<std::string, SizeWish> wishes_;  // By the dimension's name.
  std::set<std::string> reused_;
  std::map<std::string, Expr> by_name_;
  std::map<std::string, Expr> of_past_;
  std::map<std::string, Expr> batches_;
  OpenSizeList open_;
};

}  // namespace

BoundShapes BindShapes(const std::vector<DeclaredInput>& inputs, const ShapeRequest& request) {
  CheckNames(inputs, request);
  if (request.files && request.files->size() != inputs.size()) {
    Refuse("the model has {}, but --inputs holds {}", Count(std::ssize(inputs), "input"),
           Count(std::ssize(*request.files), "input file"));
  }
  return Binder(inputs, request).Run();
}

std::vector<bool> FindBatchedInputs(const std::vector<DeclaredInput>& inputs,
                                    const std::vector<Shape>& shapes) {
  const auto first = [&](size_t i) {
    return inputs[i].shape && !inputs[i].shape->empty() ? &inputs[i].shape->front() : nullptr;
  };
  std::optional<size_t> leader;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (first(i) == nullptr || first(i)->size != 1 || RangeOf(shapes[i][0]).max <= 1) continue;
    if (leader && !SameSize(shapes[*leader][0], shapes[i][0])) {
      Refuse(
          "inputs {} and {} are given different batch sizes: {} and {}\n  if those are no batches, "
          "give --whole-input",
          Quoted(inputs[*leader].name), Quoted(inputs[i].name), ToString(shapes[*leader][0]),
          ToString(shapes[i][0]));
    }
    leader = i;
  }
  std::vector<bool> batched(inputs.size());
  for (size_t i = 0; leader && i < inputs.size(); ++i) {
    if (first(i) == nullptr || !SameSize(shapes[i][0], shapes[*leader][0])) continue;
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
