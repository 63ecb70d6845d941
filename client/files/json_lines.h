#pragma once

#include <string>
#include <string_view>

#include "client/output/result.h"
#include "tunedb/store.h"

// A database as text: one JSON object on each line, and each line complete in itself.

namespace tunesmith {

Json ToJson(const StoredRow& row);

// Gives `sink` the row on each line that is not blank. A refusal, from here or from `sink`, names
// `file` and the line.
void ReadJsonLines(std::string_view text, const std::string& file, const RowSink& sink);

// Refuses a row that a server would refuse, or that has no date.
void ExpectValid(const StoredRow& row);

}  // namespace tunesmith
