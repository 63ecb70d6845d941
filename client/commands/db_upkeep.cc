// tune db merge, export, import, prune and check

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "client/commands/commands.h"
#include "client/files/json_lines.h"
#include "client/workspace.h"
#include "support/subprocess.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Mode = SqliteStore::Mode;

struct MergeOptions {
  std::vector<std::string> sources;
  DatabaseFile database;

  void Declare(Flags& flags) {
    flags.Repeatable({"SRC", "FILE", "The databases to add to --db"}, sources);
    database.Declare(flags);
  }
};

struct ImportOptions {
  Path source;
  DatabaseFile database;

  void Declare(Flags& flags) {
    flags.Store({"FILE", "FILE", "What `tune db export` printed, or - for standard input"}, source);
    database.Declare(flags);
  }
};

struct ExportOptions {
  DatabaseOptions database;
  bool json = false;

  void Declare(Flags& flags) {
    database.Declare(flags);
    flags.AfterParsing([this, &flags] { json = flags.json(); });
  }
};

// Whoever works with a server does not mean ./tune.db by "the database".
Path FilePath(const DatabaseFile& database) {
  if (!database.named && Environment("TUNE_SERVER")) {
    Fail(Status::kUsage,
         "this command works on a file, and $TUNE_SERVER is set\n  name the file with --db: it may "
         "be the server's own, while that runs");
  }
  return database.path();
}

// Other commands pass over a row that they cannot read. These would lose it.
SqliteStore OpenSound(const Path& path) {
  SqliteStore store(path, Mode::kRead);
  store.ExpectSound();
  return store;
}

// Gives `sink` every row of a file. A refusal, from here or from `sink`, names the row.
void ReadRows(SqliteStore& store, const Path& path, const RowSink& sink) {
  ForEachRow(store, [&](const StoredRow& row) {
    try {
      ExpectValid(row);
      sink(row);
    } catch (const UserError& error) {
      const auto* trial = std::get_if<Trial>(&row);
      Fail(error.status(), "{}, {}: {}", Quoted(path.string()),
           trial != nullptr ? "trial " + Printable(trial->id) : "a miss", error.what());
    }
  });
}

// It may be a pipe or a terminal, and Ctrl-C ends the wait for either. "-" is standard input.
std::string ReadToEnd(const Path& path) {
  constexpr int kPulseMs = 100;
  const Descriptor file(path == "-" ? dup(STDIN_FILENO)
                                    : open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text;
  char block[1 << 16];
  for (pollfd wait{file.get(), POLLIN}; file.get() >= 0;) {
    const bool ready = poll(&wait, 1, kPulseMs) > 0;
    ThrowIfInterrupted();
    if (!ready) continue;
    const ssize_t count = read(file.get(), block, sizeof(block));
    if (count == 0) return text;
    if (count < 0) break;
    text.append(block, count);
  }
  Refuse("cannot read {}: {}", Quoted(path.string()), SystemError());
}

// Reads the source twice, so that a bad one neither makes the file nor holds up its writers.
Report AddAll(const Path& path, const RowSource& source) try {
  source([](const StoredRow&) {});
  const auto [added, known] = SqliteStore(path, Mode::kWrite).Merge(source);
  return {{{"added", added}, {"known", known}},
          fmt::format("added {} of {} to {}\n", added, Count(added + known, "trial"),
                      Printable(path.string()))};
} catch (const UserError& error) {
  Fail(error.status(), "{}\n  nothing was added", error.what());
}

Report Merge(const MergeOptions& options) {
  const Path path = FilePath(options.database);
  std::vector<std::pair<Path, SqliteStore>> sources;
  for (const std::string& source : options.sources) {
    // `merge *.db` can name the destination, which would wait for its own lock.
    std::error_code missing;
    if (!equivalent(Path(source), path, missing)) sources.emplace_back(source, OpenSound(source));
  }
  return AddAll(path, [&](const RowSink& sink) {
    for (auto& [source, store] : sources) ReadRows(store, source, sink);
  });
}

Report Import(const ImportOptions& options) {
  const Path path = FilePath(options.database);
  const Path& source = options.source;
  const std::string text = ReadToEnd(source);
  const std::string name = source == "-" ? "standard input" : Quoted(source.string());
  return AddAll(path, [&](const RowSink& sink) { ReadJsonLines(text, name, sink); });
}

Report Export(const ExportOptions& options) {
  Json rows = Json::array();
  // Lines are printed as they come, since a team's database can be larger than memory.
  const RowSink write = [&](const StoredRow& row) {
    options.json ? rows.push_back(ToJson(row)) : PrintResult(ToJson(row).dump() + '\n');
  };
  if (const std::unique_ptr<Connection> server = Connect(options.database.server)) {
    ForEachRow(*OpenStore(options.database.file, server.get(), Mode::kRead), write);
  } else {
    SqliteStore store = OpenSound(options.database.file.path());
    ReadRows(store, options.database.file.path(), write);
  }
  return {{{"rows", std::move(rows)}}};
}

Report Prune(const DatabaseFile& database) {
  const Path path = FilePath(database);
  OpenSound(path);
  const uintmax_t bytes_before = file_size(path);
  SqliteStore store(path, Mode::kWrite);
  const int64_t removed = store.Prune();
  const int64_t kept = store.CountTrials();
  return {
      {{"kept", kept}, {"removed", removed}},
      fmt::format("kept {} and removed {}: {} went from {} KiB to {} KiB\n", Count(kept, "trial"),
                  removed, Printable(path.string()), bytes_before >> 10, file_size(path) >> 10)};
}

Report CheckFile(const DatabaseFile& database) {
  const Path path = FilePath(database);
  SqliteStore store = OpenSound(path);
  ReadRows(store, path, [](const StoredRow&) {});
  const int64_t trials = store.CountTrials();
  return {
      {{"trials", trials}},
      fmt::format("{} is sound, and holds {}\n", Printable(path.string()), Count(trials, "trial"))};
}

}  // namespace

Action DbMergeCommand(Flags& flags) { return WithOptions(flags, Merge); }
Action DbImportCommand(Flags& flags) { return WithOptions(flags, Import); }
Action DbExportCommand(Flags& flags) { return WithOptions(flags, Export); }
Action DbPruneCommand(Flags& flags) { return WithOptions(flags, Prune); }
Action DbCheckCommand(Flags& flags) { return WithOptions(flags, CheckFile); }

}  // namespace tunesmith
