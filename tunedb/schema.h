#pragma once

#include "tunedb/sqlite.h"

namespace tunesmith {

// Refuses a file that has content and is not a Tunesmith database. It looks at the bytes, since
// merely opening another program's database can change it.
void ExpectOurFile(const Path& path);

// The format version of an open database, which is zero while it is empty. Refuses a newer one.
int FormatVersion(Sqlite& database);

// Brings a database up to the newest format. It needs a transaction.
void Migrate(Sqlite& database);

}  // namespace tunesmith
