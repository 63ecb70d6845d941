#pragma once

#include <vector>

#include "compiler/cache.h"
#include "compiler/graph/graph.h"
#include "compiler/open_sizes.h"

// Each pass is a file of its own. pipeline.cc gives their order, and applies them to bodies.

namespace tunesmith {

// Replaces a hard-swish that is spelled out with the operator, which needs no division.
void NameActivations(Graph& graph);

// Replaces a layer or RMS normalisation that is spelled out with the operator, and gives a softmax
// the rows of a flattened input as they were.
void NameRows(Graph& graph);

// Has pools, views and concatenations work on quantised integers, and drops each rounding that only
// undoes a dequantising. Quantised activations become unsigned.
void KeepIntegers(Graph& graph);

// Turns each product of two quantised tensors into one of bytes. Zero points, biases and scales
// fold into what follows it.
void MultiplyIntegers(Graph& graph);

// Has products of floats and quantised weights, and lookups in those, read the weights as they are.
void KeepWeightsNarrow(Graph& graph);

// Folds what import has left for the three passes above, and they have had no use for.
void FoldConstants(Graph& graph);

// Has a product read its second factor as it is, where the model scales that, or repeats it for
// grouped heads.
void SpareSecondFactors(Graph& graph);

// Drops the nodes that no output and no check depends on, in bodies too.
void RemoveDeadNodes(Graph& graph);

// Folds constant per-channel scales and shifts, such as batch normalisation, into the weights and
// the bias of the convolution or matrix product before them.
void FoldScales(Graph& graph);

// Turns a graph for one sample into one that gives each of `samples` what a run of its own would.
// The marked inputs, and the outputs, grow along their first dimension.
void RunPerSample(Graph& graph, const Expr& samples, const std::vector<bool>& batched_inputs);
// What that does to a node, some of whose inputs have gained a first axis of samples.
void TakeAllSamples(Node& node, const Dims& batched_inputs, const Expr& samples);

// Has a decoder append to its `past` inputs where they lie, and drops its `present` outputs. Each
// cache's room becomes one more open size.
std::vector<Cache> KeepCache(Graph& graph, OpenSizes& open);

// Rounds both factors of each float32 product with weights to `dtype`. Sums stay float32.
void NarrowProducts(Graph& graph, DType dtype);

// Has the readers of a dequantised tensor read its integers instead.
void ReadIntegers(Graph& graph);

// Gives every value its strides. Views and reshapes then need no nodes, and copies are added where
// a reader needs another layout.
void ChooseLayouts(Graph& graph);

// Merges element-wise nodes into the node before them.
void Fuse(Graph& graph);

// Has the makers of a concatenation's parts write straight into its output.
void ConcatenateInPlace(Graph& graph);

// Has each node's temporaries lie in the order of its first input, whose strides are then final and
// in its key.
void LayOutTemporaries(Graph& graph);

// Makes the loop of a small recurrent layer one node.
void RollRecurrences(Graph& graph);

// Joins nodes that can run together in strips: attention, and those with a large tensor between
// them. Whether they do is a matter of their schedule.
void FormChains(Graph& graph);

}  // namespace tunesmith
