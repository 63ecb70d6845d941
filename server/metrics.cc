#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace tunesmith {
namespace {

using prometheus::Labels;

template <typename Builder>
auto& Declare(Builder builder, prometheus::Registry& registry, const char* name, const char* help) {
  return builder.Name(std::string("tunesmith_") + name).Help(help).Register(registry);
}

}  // namespace

// What the hub counts anyway is read at each scrape, so a pool that has gone leaves no series.
class Metrics::Figures {
 public:
  explicit Figures(const Hub& hub) : hub_(hub) {}

  void CountCall(const std::string& method, const std::string& code, double seconds) {
    static const prometheus::Histogram::BucketBoundaries kSeconds = {0.001, 0.005, 0.02,
                                                                     0.1,   1,     10};
    calls_.Add({{"method", method}, {"code", code}}).Increment();
    call_seconds_.Add({{"method", method}}, kSeconds).Observe(seconds);
  }

  std::vector<prometheus::MetricFamily> Collect() const {
    prometheus::Registry now;
    const auto gauge = [&](const char* name, const char* help, const Labels& labels,
                           int64_t value) {
      Declare(prometheus::BuildGauge(), now, name, help)
          .Add(labels)
          .Set(static_cast<double>(value));
    };
    const auto count = [&](const char* name, const char* help, const Labels& labels,
                           int64_t value) {
      Declare(prometheus::BuildCounter(), now, name, help)
          .Add(labels)
          .Increment(static_cast<double>(value));
    };
    for (const auto& [hardware, load] : hub_.fleet.Loads()) {
      const Labels pool = {{"target", hardware.target},
                           {"threads", std::to_string(hardware.threads)},
                           {"processor", hardware.processor}};
      gauge("workers", "Connected workers.", pool, load.workers);
      gauge("clients", "Clients that are tuning.", pool, load.clients);
      gauge("jobs_queued", "Jobs that wait for a worker.", pool, load.queued);
      gauge("jobs_running", "Jobs that a worker has.", pool, load.running);
    }
    const Fleet::Counts counts = hub_.fleet.counts();
    count("jobs_finished_total", "Jobs that workers answered.", {}, counts.finished);
    count("jobs_retried_total", "Jobs queued again after a worker's loss.", {}, counts.retried);
    count("jobs_given_up_total", "Jobs that cost too many workers.", {}, counts.given_up);
    count("leases_expired_total", "Workers dropped as silent or overdue.", {},
          counts.expired_leases);
    count("trials_added_total", "Trials acknowledged, repeats too.", {}, hub_.trials_added);
    count("lookups_total", "Keys looked up.", {{"result", "hit"}}, hub_.keys_hit);
    count("lookups_total", "Keys looked up.", {{"result", "miss"}}, hub_.keys_missed);
    gauge("cached_file_bytes", "The size of the cache of jobs' files.", {}, hub_.files.bytes());

    std::vector<prometheus::MetricFamily> families = now.Collect();
    for (prometheus::MetricFamily& family : lasting_.Collect())
      families.push_back(std::move(family));
    return families;
  }

 private:
  const Hub& hub_;
  prometheus::Registry lasting_;
  prometheus::Family<prometheus::Counter>& calls_ =
      Declare(prometheus::BuildCounter(), lasting_, "calls_total", "Calls that have ended.");
  prometheus::Family<prometheus::Histogram>& call_seconds_ =
      Declare(prometheus::BuildHistogram(), lasting_, "call_seconds", "How long calls lasted.");
};

Metrics::Metrics(const Hub& hub) : figures_(std::make_unique<Figures>(hub)) {}

Metrics::~Metrics() = default;

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(figures_->Collect());
}

void Metrics::CountCall(const std::string& method, const std::string& code, double seconds) {
  figures_->CountCall(method, code, seconds);
}

}  // namespace tunesmith
