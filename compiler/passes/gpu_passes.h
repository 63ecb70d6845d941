#pragma once

#include "compiler/graph/graph.h"

// The passes that only a GPU's graph gets. They spare it launches, and waits for the host.

namespace tunesmith {

// The first notes which products have 16-bit factors in the file, and needs the facts of import.
// The second keeps those factors in 16 bits.
void MarkHalfProducts(Graph& graph);
void StoreHalves(Graph& model);

// Where leading axes are merged only for a transposition of the others, leaves them apart. Merging
// takes a copy if they do not lie one within the other, as a batch and its heads do not.
void TransposeUnmerged(Graph& graph);

// Moves a multiplication or division by one number in front of the reshapes and transposes before
// it, where it can fold or fuse into the node that made their input.
void ScaleBeforeViews(Graph& graph);

// Makes one product of those that multiply the same input by constant weights, as attention's
// queries, keys and values do. Their results become slices of its own.
void JoinSiblingProducts(Graph& model);

// FormChains, which also joins the attention of a single query.
void FormChainsForGpus(Graph& graph);

// Has a node write its result in the order that a copy would put it in, and drops the copy.
void WriteThroughCopies(Graph& graph);

// RollRecurrences, for the layers that a block for each sample runs faster than launches would.
// Their length and their batch may be open, and both directions go into one node.
void RollRecurrencesForBlocks(Graph& graph);

// Has a kernel gather the slice that one index in a tensor picks, such as a token's embedding. As a
// view, it needs the host to read the index, and its address differs from run to run.
void GatherPickedSlices(Graph& graph);

// Has the kernels that read through indices go on without the host having seen their check.
// Indices that can only be elements of a constant, all of which are in range, need none.
void DeferChecks(Graph& model);

}  // namespace tunesmith
