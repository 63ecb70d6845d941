#pragma once

#include "compiler/ops/call.h"

// Operators outside ONNX's default domain. Most are made of those within it.
namespace tunesmith {

inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
inline constexpr std::string_view kMlDomain = "ai.onnx.ml";

// What their calls have for an opset. It is past every real one, so a standard operator that they
// apply has its newest meaning, whatever the model imports.
inline constexpr int64_t kOpsetOfOtherDomains = INT64_MAX;

namespace ops {

// The first output of an operator of the default domain.
ValueRef Standard(GraphBuilder& graph, std::string_view name, Values inputs,
                  Attributes attributes = {});
ValueRef StandardWithAttributesOf(Call& call, std::string_view name, Values inputs);

}  // namespace ops

// Each family's file lists its own.
std::span<const Operator> BlockedWeightOperators();
std::span<const Operator> FusedOperators();
std::span<const Operator> FusedAttentionOperators();
std::span<const Operator> FusedNormalizationOperators();
std::span<const Operator> GroupQueryOperators();
std::span<const Operator> PositionOperators();
std::span<const Operator> QLinearOperators();
std::span<const Operator> QuantizedProductOperators();
std::span<const Operator> FeatureOperators();
std::span<const Operator> PredictorOperators();

}  // namespace tunesmith
