#include "client/files/json_lines.h"

#include <llvm/Support/JSON.h>
#include <tunesmith/v1/tuning.pb.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "proto/convert.h"
#include "support/text.h"
#include "support/timestamp.h"

namespace tunesmith {
namespace {

constexpr int kNewestFormat = 2;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// A JSON string cannot hold what is not UTF-8, so that becomes a list of bytes.
Json FromBytes(const std::string& text) {
  if (llvm::json::isUTF8(text)) return text;
  return std::vector<uint8_t>(text.begin(), text.end());
}

// A line has the oldest format that can hold it, so that exports which say the same are the same.
Json Start(std::string_view kind, const Key& key) {
  return {{"format", 1},
          {"kind", kind},
          {"workload", FromBytes(key.workload)},
          {"target", FromBytes(key.target)},
          {"threads", key.threads}};
}

Json Write(const Trial& trial) {
  const auto& [outcome, cause, seconds, ratio] = trial.measurement;
  Json line = Start("trial", trial.key);
  line.update({{"id", trial.id},
               {"device", FromBytes(trial.device)},
               {"schedule", FromBytes(ToString(trial.schedule))},
               {"anchor", FromBytes(ToString(trial.anchor))},
               {"timing", Name(trial.timing)},
               {"outcome", Name(outcome)},
               {"cause", FromBytes(cause)},
               {"seconds", outcome == Outcome::kOk ? Json(seconds) : Json()},
               {"ratio", outcome == Outcome::kOk ? Json(ratio) : Json()},
               {"created_at", trial.created_at},
               {"estimate", trial.estimate}});
  return line;
}

Json Write(const Miss& miss) {
  Json line = Start("miss", miss.key);
  line.update({{"model", FromBytes(miss.model)},
               {"flops", miss.flops},
               {"builds", miss.builds},
               {"asked_at", miss.asked_at}});
  if (miss.weight_bytes == 0 && miss.state == MissState::kWaiting && miss.cause.empty())
    return line;
  line.update({{"format", 2},
               {"weight_bytes", miss.weight_bytes},
               {"state", Name(miss.state)},
               {"cause", FromBytes(miss.cause)}});
  return line;
}

// Takes the fields out of a line's object one by one, so that none goes unread.
class Fields {
 public:
  explicit Fields(Json object) : object_(std::move(object)) {
    if (!object_.is_object()) Refuse("it is not a JSON object");
  }

  std::string Text(const char* name) {
    const Json value = Take(name);
    if (value.is_string()) return value;
    const auto is_byte = [](const Json& item) {
      return item.is_number_unsigned() && item.get<uint64_t>() <= UCHAR_MAX;
    };
    if (!value.is_array() || !std::all_of(value.begin(), value.end(), is_byte))
      Refuse("{} must be a string", name);
    const std::vector<uint8_t> bytes = value;
    return {bytes.begin(), bytes.end()};
  }

  // Tools that keep every number as a float write 2 as 2.0.
  int64_t Whole(const char* name, int64_t least, int64_t most) {
    const double value = Number(name);
    if (value < static_cast<double>(least) || value > static_cast<double>(most) ||
        value != std::floor(value)) {
      Refuse("{} is {}, and must be a {}whole number", name, value, least > 0 ? "positive " : "");
    }
    return static_cast<int64_t>(value);
  }

  int Count(const char* name) { return static_cast<int>(Whole(name, 1, INT_MAX)); }

  double Number(const char* name) {
    const Json value = Take(name);
    if (!value.is_number()) Refuse("{} must be a number", name);
    return value;
  }

  template <typename Enum>
  Enum Word(const char* name, std::optional<Enum> (*named)(std::string_view)) {
    const std::string word = Text(name);
    const std::optional<Enum> value = named(word);
    if (!value) Refuse("{} {} is not known", name, Quoted(word));
    return *value;
  }

  Schedule AsSchedule(const char* name) {
    std::optional<Schedule> schedule = ParseSchedule(Text(name));
    if (!schedule) Refuse("{} is not `sketch/version name=value ...`", name);
    return std::move(*schedule);
  }

  void ExpectNull(const char* name) {
    if (!Take(name).is_null()) Refuse("{} must be null, since the trial failed", name);
  }

  void ExpectNoMore() const {
    if (!object_.empty()) Refuse("field {} is not known", Quoted(object_.begin().key()));
  }

 private:
  Json Take(const char* name) {
    const auto found = object_.find(name);
    if (found == object_.end()) Refuse("{} is missing", name);
    Json value = std::move(*found);
    object_.erase(found);
    return value;
  }

  Json object_;
};

Measurement ReadMeasurement(Fields& fields) {
  const Outcome outcome = fields.Word("outcome", OutcomeNamed);
  if (outcome == Outcome::kOk)
    return {outcome, fields.Text("cause"), fields.Number("seconds"), fields.Number("ratio")};
  fields.ExpectNull("seconds");
  fields.ExpectNull("ratio");
  return {outcome, fields.Text("cause")};
}

Miss ReadMiss(const Key& key, int format, Fields& fields) {
  Miss miss{key, fields.Text("model"), fields.Number("flops"), fields.Count("builds"),
            fields.Text("asked_at")};
  if (format == 1) return miss;
  miss.weight_bytes = fields.Whole("weight_bytes", 0, int64_t{1} << 53);
  miss.state = fields.Word("state", MissStateNamed);
  miss.cause = fields.Text("cause");
  return miss;
}

StoredRow ReadRow(Fields& fields) {
  const int format = fields.Count("format");
  if (format > kNewestFormat) {
    Refuse("it has format {}, which is newer than this version's {}: upgrade Tunesmith", format,
           kNewestFormat);
  }
  const std::string kind = fields.Text("kind");
  const Key key{fields.Text("workload"), fields.Text("target"), fields.Count("threads")};
  if (kind == "miss") return ReadMiss(key, format, fields);
  if (kind != "trial") Refuse("kind is {}, and must be \"trial\" or \"miss\"", Quoted(kind));
  return Trial{.id = fields.Text("id"),
               .key = key,
               .device = fields.Text("device"),
               .schedule = fields.AsSchedule("schedule"),
               .anchor = fields.AsSchedule("anchor"),
               .timing = fields.Word("timing", TimingNamed),
               .measurement = ReadMeasurement(fields),
               .created_at = fields.Text("created_at"),
               .estimate = fields.Number("estimate")};
}

Json Parse(std::string_view line) try {
  // The parser would take it for the end of the line, and drop the rest.
  if (line.find('\0') != std::string_view::npos) Refuse("it holds a zero byte: save it as UTF-8");
  // No row nests deeper, and the library copies values by recursion.
  return Json::parse(line, [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 2) Refuse("it is nested too deeply for a row");
    return true;
  });
} catch (const Json::parse_error& error) {
  if (error.byte > line.size()) Refuse("it ends in the middle of a JSON value");
  Refuse("it is not valid JSON in UTF-8 at byte {}", error.byte);
} catch (const Json::out_of_range&) {
  Refuse("it holds a number that is too large");
}

void ExpectTimestamp(std::string_view field, const std::string& text) {
  if (!ParseTimestamp(text))
    Refuse("{} is {}, and must be like 2026-01-31T23:59:59.999Z", field, Quoted(text));
}

}  // namespace

Json ToJson(const StoredRow& row) {
  return std::visit([](const auto& fields) { return Write(fields); }, row);
}

void ReadJsonLines(std::string_view text, const std::string& file, const RowSink& sink) {
  for (int64_t number = 1; !text.empty(); ++number) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    // Files that were joined with `cat` can have one on any line.
    if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      Fields fields(Parse(line));
      const StoredRow row = ReadRow(fields);
      fields.ExpectNoMore();
      ExpectValid(row);
      sink(row);
    } catch (const UserError& error) {
      Fail(error.status(), "{}, line {}: {}", file, number, error.what());
    }
  }
}

void ExpectValid(const StoredRow& row) try {
  if (const auto* trial = std::get_if<Trial>(&row)) {
    FromProto(ToProto(*trial));
    ExpectTimestamp("created_at", trial->created_at);
  } else {
    const Miss& miss = std::get<Miss>(row);
    FromProto(ToProto(miss));
    ExpectTimestamp("asked_at", miss.asked_at);
  }
} catch (const RpcError& error) {
  Refuse("{}", error.what());
}

}  // namespace tunesmith
