#include "compiler/keys/short_form.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "compiler/keys/layer.h"
#include "compiler/keys/limits.h"
#include "support/abridge.h"
#include "support/text.h"

namespace tunesmith {
namespace {

// Other names for a word or a setting, among them those of brief keys.
std::string UsualName(const std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> kNames[] = {
      {"matmul", "dense"},         {"linear", "dense"}, {"gemm", "dense"},
      {"conv1d", "conv"},          {"conv2d", "conv"},  {"conv3d", "conv"},
      {"stride", "strides"},       {"pad", "pads"},     {"padding", "pads"},
      {"dilation", "dilations"},   {"group", "groups"}, {"swish", "silu"},
      {"hardswish", "hard_swish"}, {"type", "dtype"},
  };
  const auto* found =
      std::ranges::find(kNames, name, &std::pair<std::string_view, std::string_view>::first);
  return found == std::end(kNames) ? name : std::string(found->second);
}

// "64x3x3", "[64,3,3]" or "2".
Dims ReadNumbers(const std::string& text, int64_t least) {
  Dims numbers;
  for (const std::string& part : Split(text, "x,[]"))
    numbers.push_back(ParseInteger(part).value_or(-1));
  if (numbers.empty() || std::ranges::min(numbers) < least)
    Refuse("{} must be numbers from {} on", Quoted(text), least);
  return numbers;
}

class Reader {
 public:
  explicit Reader(std::string text) {
    std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
    const std::vector<std::string> words = Split(text, " \t\r\n+");
    const std::string kind = words.empty() ? "" : UsualName(words[0]);
    if (kind != "dense" && kind != "conv") Refuse("it starts with neither dense nor conv");
    layer_.is_convolution = kind == "conv";
    for (const std::string& word : std::span(words).subspan(1)) Read(word);
  }

  Layer Finish() && {
    layer_.is_convolution ? FinishConvolution() : FinishProduct();
    if (!settings_.empty()) Refuse("it has no use for {}", Quoted(settings_.begin()->first));
    for (const std::string& word : layer_.epilogue) {
      if (std::ranges::count(EpilogueWords(), word) == 0) Refuse("{} is unknown", Quoted(word));
    }
    return std::move(layer_);
  }

 private:
  void Read(const std::string& word) {
    const size_t equals = word.find('=');
    const std::string name = UsualName(word.substr(0, equals));
    const std::string value = word.substr(equals + 1);  // All of it, if it is no setting.
    if (std::isdigit(static_cast<unsigned char>(word[0])) != 0 || word[0] == '[') {
      shapes_.push_back(ReadNumbers(word, 1));
    } else if (name == "dtype" || name == "factors" || TypeNamed(word)) {
      const DType dtype = TypeNamed(value).value_or(DType::kBool);
      if (!IsFloat(dtype) && dtype != DType::kI8 && dtype != DType::kI4)
        Refuse("{} is no type of a layer", Quoted(value));
      layer_.dtype = dtype;
    } else if (word == "tf32") {
      layer_.numerics.may_use_tf32 = true;
    } else if (word == "no_winograd") {
      layer_.numerics.may_transform = false;
    } else if (equals != std::string::npos || word == "depthwise" || word == "transpose_b") {
      if (!settings_.emplace(name, value).second) Refuse("it has {} twice", Quoted(name));
    } else {
      AddToEpilogue(name);
    }
  }

  static std::optional<DType> TypeNamed(const std::string& name) {
    return DTypeNamed(name) ? DTypeNamed(name) : DTypeWithShortName(name);
  }

  // A brief key has the operations that these come to.
  void AddToEpilogue(const std::string& word) {
    std::vector<std::string>& epilogue = layer_.epilogue;
    const std::string last = epilogue.empty() ? "" : epilogue.back();
    if (last == "sigmoid" && word == "mul") {
      epilogue.back() = "silu";
    } else if (last == "at_least" && word == "at_most") {
      epilogue.back() = "relu6";
    } else if (word == "add") {
      epilogue.emplace_back(epilogue.empty() ? "bias" : "residual");
    } else {
      epilogue.push_back(word);
    }
  }

  std::optional<std::string> Take(const std::string& name) {
    const auto setting = settings_.extract(name);
    return setting ? std::optional(setting.mapped()) : std::nullopt;
  }

  int64_t TakeNumber(const std::string& name, const std::string& usual = "") {
    const Dims numbers = ReadNumbers(Take(name).value_or(usual), 1);
    if (numbers.size() != 1) Refuse("{} must be one number", name);
    return numbers[0];
  }

  void FinishProduct() {
    layer_.transposed = Take("transpose_b").has_value();
    if (shapes_.empty() && settings_.contains("m") && settings_.contains("k") &&
        settings_.contains("n"))
      shapes_ = {{TakeNumber("m"), TakeNumber("k"), TakeNumber("n")}};
    if (shapes_.size() == 1 && shapes_[0].size() == 3) {
      const Dims sizes = shapes_[0];
      shapes_ = {{sizes[0], sizes[1]},
                 layer_.transposed ? Dims{sizes[2], sizes[1]} : Dims{sizes[1], sizes[2]}};
    }
    if (shapes_.size() != 2 || shapes_[0].size() < 2 || shapes_[1].size() < 2)
      Refuse("it needs three sizes, or the shapes of two matrices");
    layer_.input = shapes_[0];
    layer_.weights = shapes_[1];
  }

  void FinishConvolution() {
    if (shapes_.size() != 2 || shapes_[0].size() < 3 || shapes_[0].size() != shapes_[1].size())
      Refuse("it needs the shapes of an input and of weights, with as many dimensions");
    layer_.input = shapes_[0];
    layer_.weights = shapes_[1];
    const int64_t channels = layer_.input[1];
    const int64_t groups =
        Take("depthwise") ? channels : std::max<int64_t>(channels / layer_.weights[1], 1);
    layer_.attributes = {{"group", TakeNumber("groups", std::to_string(groups))}};
    const size_t rank = layer_.input.size() - 2;
    for (const std::string name : {"strides", "dilations", "pads"}) {
      const std::optional<std::string> text = Take(name);
      if (name == "pads" && text == "same") {
        layer_.attributes.emplace("auto_pad", std::string("SAME_UPPER"));
      } else if (text) {
        // One number serves every axis, and a list of pads both ends.
        const Dims given = ReadNumbers(*text, 0);
        Dims all = given;
        while (all.size() < (name == "pads" ? 2 : 1) * rank)
          all.insert(all.end(), given.begin(), given.end());
        layer_.attributes.emplace(name, all);
      }
    }
  }

  Layer layer_;
  std::vector<Dims> shapes_;
  std::map<std::string, std::string> settings_;
};

// Has a refusal show the forms.
template <typename Action>
auto AsUsage(std::string_view text, Action action) try {
  return action();
} catch (const UserError& error) {
  Fail(
      Status::kUsage,
      "{} is neither a key nor a short form: {}\n"
      "  dense MxKxN                   dense 128x768x3072 bias gelu\n"
      "  dense INPUT WEIGHTS           dense 1x128x768 3072x768 transpose_b\n"
      "  matmul m=M k=K n=N            matmul m=128 k=768 n=3072 float16\n"
      "  conv INPUT WEIGHTS            conv 1x64x56x56 64x64x3x3 stride=2 pad=1 bias relu\n"
      "  a convolution takes stride=, pad= (or pad=same), dilation=, and groups= or depthwise\n"
      "  either takes a type (float16, bfloat16, float64, int8, int4), and any of {}\n"
      "  tables shorten their keys: `tune tasks --json` and `tune db list --json` print whole ones",
      Quoted(Abridged(std::string(text))), error.what(), Join(EpilogueWords(), ", "));
}

}  // namespace

std::string KeyOfShortForm(std::string_view text, Passes passes) {
  const Layer layer = AsUsage(text, [&] { return Reader(std::string(text)).Finish(); });
  // Before the passes are given weights of that size.
  ExpectFewBytes(static_cast<double>(CheckedElementCount(layer.weights)) * BitsOf(layer.dtype) / 8);
  return AsUsage(text, [&] { return KeyOf(layer, passes); });
}

}  // namespace tunesmith
