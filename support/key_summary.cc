#include "support/key_summary.h"

#include <algorithm>

#include "support/text.h"

namespace tunesmith {
namespace {

bool IsMain(const Operation& operation, const WorkloadKey& key) {
  return &operation == &key.operations.front() || operation.name == "matmul" ||
         operation.attributes.Has("strides") || operation.attributes.Has("axes");
}

bool SameWork(const WorkloadKey& a, const WorkloadKey& b) {
  // The number of a result depends on what is fused before it.
  const auto same_argument = [&](const Operation::Argument& x, const Operation::Argument& y) {
    return x.is_result == y.is_result && (x.is_result || a.inputs[x.index] == b.inputs[y.index]);
  };
  return std::ranges::equal(MainOperations(a), MainOperations(b),
                            [&](const Operation* x, const Operation* y) {
                              return x->name == y->name && x->attributes == y->attributes &&
                                     std::ranges::equal(x->arguments, y->arguments, same_argument);
                            });
}

// As a stride of 1 and a padding of 0 do.
bool GoesWithoutSaying(const OpAttribute& attribute) {
  const Literal usual = ToLiteral(attribute.name == "pads" ? 0 : 1);
  return !attribute.items.empty() && attribute.name != "axis" && attribute.name != "axes" &&
         std::ranges::count(attribute.items, usual) == attribute.items.size();
}

}  // namespace

std::vector<const Operation*> MainOperations(const WorkloadKey& key) {
  std::vector<const Operation*> operations;
  for (const Operation& operation : key.operations) {
    if (IsMain(operation, key)) operations.push_back(&operation);
  }
  return operations;
}

bool SameMainWork(std::string_view a, std::string_view b) {
  if (a == b) return true;
  const std::optional<WorkloadKey> first = ParseWorkloadKey(a);
  const std::optional<WorkloadKey> second = ParseWorkloadKey(b);
  return first && second && SameWork(*first, *second);
}

std::string BriefKey(std::string_view workload) {
  const std::optional<WorkloadKey> key = ParseWorkloadKey(workload);
  if (!key) return std::string(workload);
  std::vector<std::string> words;
  for (const Operation& operation : key->operations) {
    words.push_back(words.empty() ? operation.name : "+" + operation.name);
    if (!IsMain(operation, *key)) continue;
    for (const auto [is_result, index] : operation.arguments) {
      if (is_result) continue;
      std::vector<std::string> dims;
      for (const Literal& dim : key->inputs[index].shape) dims.push_back(ToString(dim));
      words.push_back(fmt::format("[{}]", Join(dims, ",")));
    }
    for (const OpAttribute& attribute : operation.attributes) {
      if (!GoesWithoutSaying(attribute)) words.push_back(ToString(attribute));
    }
  }
  return Join(words, " ");
}

std::string DescribeDifference(const Key& stored, const Key& wanted) {
  std::vector<std::string> fields;
  if (stored.workload != wanted.workload) {
    fields.emplace_back(SameMainWork(stored.workload, wanted.workload) ? "another fusion"
                                                                       : "another shape");
  }
  if (stored.target != wanted.target) {
    fields.push_back(fmt::format("target {}, not {}", Printable(stored.target), wanted.target));
  }
  if (stored.threads != wanted.threads) {
    fields.push_back(fmt::format("{}, not {}", Count(stored.threads, "thread"), wanted.threads));
  }
  return "tuned for " + Join(fields, " and ");
}

}  // namespace tunesmith
