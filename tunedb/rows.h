#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/trial.h"
#include "tunedb/sqlite.h"

// Between the rows of the tables and the plain types.

namespace tunesmith {

// Of a query that starts with the columns workload, target and threads.
Key KeyIn(const Sqlite::Row& row);

// A query for the rows that TrialIn reads. `rest` is its FROM clause, and what follows that.
std::string SelectTrials(std::string_view rest);

// Nothing if this version cannot read the row.
std::optional<Trial> TrialIn(const Sqlite::Row& row, const Key& key);

// Adds a trial, and its key if that is new. It is dated `created_at`, or else now. Returns false,
// and adds nothing, if its id is there already.
bool InsertTrial(Sqlite& database, const Trial& trial,
                 const std::optional<std::string>& created_at);

}  // namespace tunesmith
