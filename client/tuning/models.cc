// tune MODEL...

#include "client/files/tensor_files.h"
#include "client/output/progress.h"
#include "client/output/table.h"
#include "client/tuning/station.h"
#include "client/tuning/summary.h"
#include "scheduler/model_tuner.h"
#include "scheduler/stored_schedules.h"
#include "support/text.h"

namespace tunesmith {
namespace {

using Inputs = std::optional<std::vector<Tensor>>;

// Each takes the shapes and dimensions that it has.
std::vector<Model> ReadModels(const TuneOptions& options, const Inputs& given,
                              const PlatformWish& wish) {
  const bool several = options.models.size() > 1;
  std::vector<Model> models;
  std::map<std::string, size_t> lacking;
  for (const std::string& path : options.models) {
    std::set<std::string> lacked;
    ModelOptions own = options.model;
    own.path = path;
    if (several) own.shapes.lacked = &lacked;
    try {
      models.push_back(ReadModel(own, given, wish));
    } catch (const UserError& error) {
      Fail(error.status(), "{}{}", several ? Printable(path) + ": " : "", error.what());
    }
    for (const std::string& name : lacked) {
      if (++lacking[name] == options.models.size())
        Fail(Status::kUsage, "none of the models has an input or a dimension {}", Quoted(name));
    }
  }
  return models;
}

ModelRequest RequestFor(const TuneOptions& options, const Model& model, const Inputs& given,
                        const Station& station) {
  ModelRequest request{
      .model = &model,
      .shares_data = !options.database.server || options.send_data,
      .choose = [&] { return StoredSchedules(station.store(), model, station.target()); },
      .dump = {options.model.dump_folder}};
  if (given) {
    request.inputs = InputsFor(InputPorts(model), *given);
    ExpectInputsFit(InputPorts(model), *request.inputs);
  }
  if (request.shares_data) return request;
  const std::optional<std::string> obstacle = WhyItCannotRunHere(station.target());
  request.runs_here = !obstacle;
  if (obstacle) {
    Note(fmt::format(
        "note: a worker will judge the model on stand-ins, and the real weights{} go unused: {}\n  "
        "--send-data gives the workers the real data",
        given ? " and --inputs" : "", *obstacle));
  }
  return request;
}

void NoteCaveats(const ModelOutcome& outcome, bool stands_in, const std::string& name) {
  const auto note = [&](const std::string& text) {
    Note(fmt::format("note: {}{}", name.empty() ? "" : name + ": ", text));
  };
  const char* remedy = stands_in ? "--inputs DIR and --send-data give the workers the real data"
                                 : "--inputs DIR times real ones";
  if (outcome.untimed) {
    note(fmt::format(
        "the whole model does not run on {}, so its times are the sums of its kernels': {}\n "
        " {}",
        stands_in ? "stand-ins" : "made-up inputs", Printable(*outcome.untimed), remedy));
  } else if (outcome.made_up_work) {
    note(fmt::format("{}, and {}\n  {}", kDataDecidesTheWork,
                     stands_in ? "it was timed on stand-ins" : "its inputs were made up", remedy));
  }
  if (outcome.verdict == Verdict::kNotRun) {
    note("each kernel was checked, but the whole model could not be, for want of real data");
  } else if (outcome.verdict == Verdict::kMagnifiesRounding) {
    note(
        "on these inputs the model magnifies rounding beyond the tolerance, under other "
        "schedules too, so no kernel is at fault");
  } else if (outcome.difference) {
    note(
        fmt::format("the tuned model differs from the untuned one in {}\n  the tuned one "
                    "agrees with the model's definition, up to each place where that rounds, "
                    "compares or draws random numbers",
                    Printable(*outcome.difference)));
  }
}

Report DescribeModel(const std::string& name, const Target& target, const ModelOutcome& outcome) {
  const Gain& gain = outcome.gain;
  const std::string comparison =
      outcome.untimed
          ? "(the sums of its kernels: see the note)"
          : fmt::format("({}), {}",
                        gain.within_noise ? "no difference beyond the noise"
                                          : fmt::format("{:.2f}x", gain.speedup),
                        outcome.difference ? "outputs differ (see the note)" : "same outputs");
  return {{{"target", target.name},
           {"threads", target.threads},
           {"untuned_ms", outcome.untuned_seconds * 1e3},
           {"tuned_ms", outcome.tuned_seconds * 1e3},
           {"within_noise", gain.within_noise},
           {"made_up_work", outcome.made_up_work}},
          fmt::format("{} on {}: {} ms untuned, {} ms tuned {}\n", name, Describe(target),
                      Milliseconds(outcome.untuned_seconds), Milliseconds(outcome.tuned_seconds),
                      comparison)};
}

TuningResult RunSearch(Budget budget, const std::string& label, ModelTuner& tuner) {
  budget.seconds = tuner.SearchSeconds();
  Progress progress(budget.trials, budget.seconds, label);
  return tuner.Search(budget, [&](const TuningProgress& now) {
    progress.Update(now.total_trials, now.confirming);
  });
}

Report TuneAt(Stint& stint, const TuneOptions& options, const std::vector<Model>& models,
              const Portfolios& portfolios, const Inputs& given) {
  Station& station = stint.station;
  std::vector<ModelRequest> requests;
  requests.reserve(models.size());
  for (const Model& model : models) requests.push_back(RequestFor(options, model, given, station));
  const TuningContext context = station.Begin(options.search, portfolios);
  ModelTuner tuner(requests, context, stint.seconds_left);
  TuningResult result = RunSearch(options.search.budget, stint.label, tuner);
  const bool several = models.size() > 1;
  Note(several ? "timing the whole models" : "timing the whole model");
  const std::vector<ModelOutcome> outcomes = tuner.Conclude(result);

  Report report{ResultFields(result, station.target())};
  report.text = fmt::format("{}\n{}\n", WorkloadTable(report.json["workloads"]),
                            DescribeTrials(result, station.failures(), options.database));
  for (size_t index = 0; index < models.size(); ++index) {
    const std::string name = several ? Printable(options.models[index]) : "";
    NoteCaveats(outcomes[index], !requests[index].shares_data, name);
    Report model = DescribeModel(several ? name : "whole model", station.target(), outcomes[index]);
    if (!several) report.json.update(model.json);
    model.json["model"] = options.models[index];
    report.json["models"].push_back(model.json);
    report.text += model.text;
  }
  return report;
}

}  // namespace

// Each target reads the models for itself, so that their threads share nothing.
Report TuneModels(const TuneOptions& options) {
  const std::vector<PlatformWish> wishes = WishesOf(options);
  const Inputs given = ReadInputs(options.model);
  std::deque<std::vector<Model>> models;
  std::vector<Portfolios> portfolios;
  for (const PlatformWish& wish : wishes) {
    std::ranges::transform(models.emplace_back(ReadModels(options, given, wish)),
                           std::back_inserter(portfolios.emplace_back()), PortfolioOf);
  }
  return TuneEachTarget(options, portfolios, [&](Stint& stint) {
    return TuneAt(stint, options, models[stint.index], portfolios[stint.index], given);
  });
}

}  // namespace tunesmith
