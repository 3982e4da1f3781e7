#include "compare/results.h"

#include "run/run_folder.h"

#include <fmt/format.h>

#include <numeric>

namespace mnist {

Results::Results(std::filesystem::path folder, const liestack::RunDescription& description,
                 const Dataset& data, bool overwrite)
    : folder_(std::move(folder)),
      state_({{"description", to_json(description)}, {"trials", Json::array()}}) {
  if (!overwrite && std::filesystem::exists(folder_ / "progress.json")) {
    state_ = read_json(folder_ / "progress.json");
    check_same_run(difference(state_.value("description", Json::object()), description, data),
                   folder_);
    return;
  }
  for (const char* name : {"results.csv", "report.html"}) {
    TORCH_CHECK(overwrite || !std::filesystem::exists(folder_ / name), folder_ / name,
                " exists: choose another --out, or pass --overwrite");
  }
  create_out_folder(folder_);
  write_json(folder_ / "progress.json", state_);
}

Metrics Results::obtain(const Trial& trial, const std::function<Metrics()>& run) {
  const Json key = Json::array({trial.experiment, trial.method, trial.setting, trial.seed});
  for (const Json& done : state_.at("trials")) {
    if (done.at("trial") == key) {
      return done.at("metrics");
    }
  }
  fmt::print("{}: {}, {:g}, seed {}\n", trial.experiment, trial.method, trial.setting, trial.seed);
  Metrics metrics = run();
  state_["trials"].push_back({{"trial", key}, {"metrics", metrics}});
  write_json(folder_ / "progress.json", state_);
  return metrics;
}

std::map<double, Spread> Results::curve(const std::string& experiment, std::string_view method,
                                        const std::string& metric) const {
  std::map<double, std::vector<double>> values;
  for (const Json& done : state_.at("trials")) {
    const Json& key = done.at("trial");
    if (key.at(0) == experiment && key.at(1).get<std::string>() == method &&
        done.at("metrics").contains(metric)) {
      values[key.at(2).get<double>()].push_back(done.at("metrics").at(metric));
    }
  }
  std::map<double, Spread> curve;
  for (const auto& [setting, seeds] : values) {
    curve[setting] = {std::reduce(seeds.begin(), seeds.end()) / static_cast<double>(seeds.size()),
                      std::ranges::min(seeds), std::ranges::max(seeds)};
  }
  return curve;
}

// Every name is one of ours, and none needs quoting.
void Results::write_csv() const {
  std::string csv = "experiment,method,setting,seed,metric,value\n";
  for (const Json& done : state_.at("trials")) {
    const Json& key = done.at("trial");
    for (const auto& [metric, value] : done.at("metrics").items()) {
      csv += fmt::format("{},{},{:g},{},{},{:.6g}\n", key.at(0).get<std::string>(),
                         key.at(1).get<std::string>(), key.at(2).get<double>(),
                         key.at(3).get<uint64_t>(), metric, value.get<double>());
    }
  }
  liestack::write_atomically(folder_ / "results.csv", csv);
}

} // namespace mnist
