#pragma once

#include <vector>

#include "search/cost_model.h"
#include "tunedb/store.h"

namespace tunesmith {

// Teaches a cost model the trials that a database has of keys other than `own`: first those of the
// `near` records, then any of the same target, up to a limit that keeps training quick.
void LearnFromOthers(CostModel& model, Store& store, const std::vector<Key>& own,
                     const std::vector<std::vector<Record>>& near);

}  // namespace tunesmith
