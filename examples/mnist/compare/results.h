#pragma once

#include "draw/chart.h"
#include "run/description.h"

#include <functional>
#include <map>

namespace mnist {

using Metrics = std::map<std::string, double>;

/// One training run of a comparison.
struct Trial {
  std::string experiment;
  std::string_view method;

  /// What the experiment varies: iterations, labels or a rate.
  double setting = 0;
  uint64_t seed = 0;
};

/// The finished trials, kept in progress.json and shown in results.csv.
class Results {
 public:
  /// Goes on from `folder` if its comparison has this `description`, and throws if it has another.
  Results(std::filesystem::path folder, const liestack::RunDescription& description,
          const Dataset& data, bool overwrite);

  /// The metrics of `trial`, which is `run` and saved unless that has been done.
  Metrics obtain(const Trial& trial, const std::function<Metrics()>& run);

  /// The metric at each setting where a method has it.
  [[nodiscard]] std::map<double, Spread> curve(const std::string& experiment,
                                               std::string_view method,
                                               const std::string& metric) const;

  void write_csv() const;

 private:
  std::filesystem::path folder_;
  Json state_;
};

} // namespace mnist
