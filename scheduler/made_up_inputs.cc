#include "scheduler/made_up_inputs.h"

#include <algorithm>
#include <cctype>

#include "support/narrow.h"

namespace tunesmith {
namespace {

using Port = LoadedLibrary::Port;

// What an input may be, the most telling first.
struct Choices {
  std::vector<Tensor> tensors;
  // Whether it has to fit other inputs, as a length or a flag does. Otherwise the last is safest.
  bool must_match = false;
};

bool IsCalled(const Port& port, std::initializer_list<std::string_view> words) {
  std::string name = port.name;
  for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

bool PicksAnItem(const Port& port) { return IsCalled(port, {"id", "index", "label", "step"}); }

Tensor Positions(const Port& port) {
  std::vector<int64_t> positions(CheckedElementCount(port.dims));
  for (int64_t index = 0; index < std::ssize(positions); ++index)
    positions[index] = port.dims.empty() ? 0 : index % port.dims.back();
  return Tensor::Of(port.dtype, port.dims, positions);
}

// Whether `count` integers may be one for each of the items along the first axis of `other`. One or
// two for each of its axes are rather a shape or its padding, and would multiply.
bool CountsItemsOf(const Port& other, int64_t count) {
  const int64_t rank = std::ssize(other.dims);
  const bool per_axis = rank > 2 && (count == rank || count == 2 * rank);
  return rank >= 2 && other.dims[0] == count && !per_axis;
}

// The axes of the other inputs that this one could give the lengths along, the longest first. It
// needs a length for each of their items.
Dims LengthsFor(const Port& port, const std::vector<Port>& ports) {
  constexpr size_t kMostTried = 4;
  const int64_t count = CheckedElementCount(port.dims);
  const bool named = IsCalled(port, {"len"});
  if (!named && (port.dims.size() > 1 || PicksAnItem(port))) return {};
  Dims lengths;
  for (const Port& other : ports) {
    const auto batch = std::ranges::find(other.dims, count);
    if (&other == &port || (!named && !CountsItemsOf(other, count))) continue;
    for (auto dim = other.dims.begin(); dim != other.dims.end(); ++dim) {
      if (dim != batch && std::ranges::count(lengths, *dim) == 0) lengths.push_back(*dim);
    }
  }
  std::ranges::sort(lengths, std::greater());
  lengths.resize(std::min(lengths.size(), kMostTried));
  return lengths;
}

Choices ChoicesFor(size_t index, const std::vector<Port>& ports) {
  constexpr int64_t kFewSettings = 4;
  constexpr int64_t kMostSizes = 16;  // The padding of eight axes.
  constexpr int64_t kSmallVocabulary = 99;
  constexpr int64_t kSpeechSampleRate = 16000;
  const Port& port = ports[index];
  const auto between = [&](int64_t low, int64_t high) {
    Tensor tensor(port.dtype, port.dims);
    FillRandomly(port.dtype, tensor.data(), tensor.size(), static_cast<double>(low),
                 static_cast<double>(high), index);
    return tensor;
  };
  const bool few = port.dims.size() <= 1 && CheckedElementCount(port.dims) <= kFewSettings;

  if (IsNarrow(port.dtype)) return {{between(ByteForOne(port.dtype), ByteForOne(port.dtype))}};
  // A mask of padding marks what to leave out.
  if (IsCalled(port, {"mask"}) && IsCalled(port, {"pad"})) return {{between(0, 0)}};
  // A few floats beside the data are rates and scales, which one leaves neutral.
  if (IsFloat(port.dtype))
    return {{between(IsCalled(port, {"mask"}) || (few && ports.size() > 1) ? 1 : 0, 1)}};
  if (IsCalled(port, {"mask"}) || (port.dtype == DType::kBool && !few))
    return {{between(1, 1), between(0, 0)}};
  if (port.dtype == DType::kBool) return {{between(0, 0), between(1, 1)}, true};
  if (IsCalled(port, {"position"})) return {{Positions(port), between(0, 0)}};
  if (few && (port.name == "sr" || port.name == "rate" || IsCalled(port, {"_rate"})))
    return {{between(kSpeechSampleRate, kSpeechSampleRate), between(0, 0)}, true};
  if (const Dims lengths = LengthsFor(port, ports); !lengths.empty()) {
    Choices choices{.must_match = true};
    for (const int64_t length : lengths) choices.tensors.push_back(between(length, length));
    choices.tensors.push_back(between(1, 1));
    choices.tensors.push_back(between(0, 0));
    return choices;
  }
  if (few && PicksAnItem(port)) return {{between(0, 0)}};
  // A few integers may be sizes, which multiply. Many are tokens or pixels.
  if (port.dims.size() <= 1 && CheckedElementCount(port.dims) <= kMostSizes)
    return {{between(1, 1), between(0, 0)}};
  return {{port.dtype == DType::kU8 ? between(0, UINT8_MAX) : between(1, kSmallVocabulary),
           between(0, 1), between(0, 0)}};
}

class Chooser {
 public:
  Chooser(const std::vector<Port>& ports, const TakesInputs& takes) : takes_(takes) {
    for (size_t index = 0; index < ports.size(); ++index)
      choices_.push_back(ChoicesFor(index, ports));
    picks_.resize(ports.size());
  }

  std::vector<Tensor> Run() && {
    const auto is_settled = [](const Choices& choices) { return choices.tensors.size() == 1; };
    if (std::ranges::all_of(choices_, is_settled) || takes_(Picked()) || !FindMatch())
      return Picked();
    for (size_t input = 0; input < picks_.size(); ++input) {
      const size_t valid = picks_[input];
      for (picks_[input] = 0; picks_[input] < valid && !takes_(Picked());) ++picks_[input];
    }
    return Picked();
  }

 private:
  // For the inputs that must match, with all others at their safest.
  bool FindMatch() {
    for (size_t level = 0;; ++level) {
      bool has_more = false;
      for (size_t input = 0; input < picks_.size(); ++input) {
        const size_t last = choices_[input].tensors.size() - 1;
        picks_[input] = choices_[input].must_match ? std::min(level, last) : last;
        has_more |= picks_[input] < last;
      }
      if (takes_(Picked())) return true;
      if (!has_more) return false;
    }
  }

  std::vector<Tensor> Picked() const {
    std::vector<Tensor> inputs;
    for (const Choices& choices : choices_)
      inputs.push_back(choices.tensors[picks_[inputs.size()]]);
    return inputs;
  }

  const TakesInputs& takes_;
  std::vector<Choices> choices_;
  std::vector<size_t> picks_;
};

}  // namespace

std::vector<Tensor> MakeUpInputs(const std::vector<Port>& ports, const TakesInputs& takes) {
  return Chooser(ports, takes).Run();
}

}  // namespace tunesmith
