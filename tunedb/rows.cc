#include "tunedb/rows.h"

namespace tunesmith {

Key KeyIn(const Sqlite::Row& row) {
  return {row.Text(0), row.Text(1), static_cast<int>(row.Integer(2))};
}

std::string SelectTrials(std::string_view rest) {
  return std::string(R"sql(
      SELECT trials.id, device, schedule, anchor, timing, outcome, cause, seconds, ratio,
        created_at, estimate )sql")
      .append(rest);
}

std::optional<Trial> TrialIn(const Sqlite::Row& row, const Key& key) {
  std::optional<Schedule> schedule = ParseSchedule(row.Text(2));
  std::optional<Schedule> anchor = ParseSchedule(row.Text(3));
  const std::optional<Timing> timing = TimingNamed(row.Text(4));
  const std::optional<Outcome> outcome = OutcomeNamed(row.Text(5));
  if (!schedule || !anchor || !timing || !outcome) return std::nullopt;
  return Trial{.id = row.Text(0),
               .key = key,
               .device = row.Text(1),
               .schedule = std::move(*schedule),
               .anchor = std::move(*anchor),
               .timing = *timing,
               .measurement = {*outcome, row.Text(6), row.Real(7), row.Real(8)},
               .created_at = row.Text(9),
               .estimate = row.Real(10)};
}

bool InsertTrial(Sqlite& database, const Trial& trial,
                 const std::optional<std::string>& created_at) {
  const auto& [workload, target, threads] = trial.key;
  const Measurement& result = trial.measurement;
  const auto if_timed = [&](double value) {
    return result.outcome == Outcome::kOk ? Sqlite::Parameter(value) : nullptr;
  };
  database.Query(R"sql(
      INSERT INTO keys (workload, target, threads, family) SELECT ?1, ?2, ?3, ?4
      WHERE NOT EXISTS (SELECT 1 FROM keys WHERE workload = ?1 AND target = ?2 AND threads = ?3)
        AND NOT EXISTS (SELECT 1 FROM trials WHERE id = ?5))sql",
                 {workload, target, threads, FamilyOf(workload).name, trial.id});
  database.Query(
      R"sql(
      INSERT INTO trials
        (key, id, device, schedule, anchor, timing, outcome, cause, seconds, ratio, estimate,
         created_at)
      SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, coalesce(?, strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))
      FROM keys WHERE workload = ? AND target = ? AND threads = ? ON CONFLICT DO NOTHING)sql",
      {trial.id, trial.device, ToString(trial.schedule), ToString(trial.anchor),
       std::string(Name(trial.timing)), std::string(Name(result.outcome)), result.cause,
       if_timed(result.seconds), if_timed(result.ratio), trial.estimate,
       created_at ? Sqlite::Parameter(*created_at) : nullptr, workload, target, threads});
  return database.changes() > 0;
}

}  // namespace tunesmith
