#include "run/description.h"

#include <liestack/train/evaluate.h>

namespace mnist {
namespace {

using liestack::RunDescription;

// What release 0.1.0 recorded of the data.
Json data_in_version1(const Dataset& data) {
  const auto sum = [](const Split& split) {
    const at::Tensor ink = liestack::map_rows(
        split.images, [](const at::Tensor& rows) { return rows.gt(0.5).sum(1); });
    return (ink * (split.labels + 1)).sum().item<int64_t>();
  };
  return {data.train.size(), data.test.size(), sum(data.train), sum(data.test)};
}

RunDescription::Value value_of(const Json& json) {
  using Value = RunDescription::Value;
  return json.is_boolean()          ? Value(json.get<bool>())
         : json.is_number_integer() ? Value(json.get<int64_t>())
         : json.is_number()         ? Value(json.get<double>())
         : json.is_array()          ? Value(json.get<std::vector<int64_t>>())
         : json.is_string()         ? Value(json.get<std::string>())
                                    : Value();
}

} // namespace

RunDescription describe(const std::string& command, const Settings& s, const Dataset& data) {
  RunDescription description;
  description.add("command", command).add("method", std::string(s.method.name));
  for_each_setting([&]<typename T>(const std::string& name, T Settings::* member) {
    if constexpr (requires { (s.*member).has_value(); }) {
      description.add(name,
                      s.*member ? RunDescription::Value(*(s.*member)) : std::string("default"));
    } else {
      // Earlier releases did not record these, so they are left out while they do nothing.
      const bool is_optional = name == "shifted_share" || name == "retraction" ||
                               name == "pretrain_batch" || name == "optimizer";
      const bool is_idle = name.starts_with("radius")
                               ? s.radius == 0
                               : is_optional && s.*member == Settings().*member;
      description.add(name, is_idle ? RunDescription::Value() : s.*member);
    }
  });
  add_data(description, data);
  return description;
}

void add_data(RunDescription& description, const Dataset& data) {
  description.add_data("data",
                       {data.train.images, data.train.labels, data.test.images, data.test.labels});
}

Json to_json(const RunDescription& description) {
  Json json = Json::object();
  for (const auto& setting : description.settings()) {
    std::visit(
        [&]<typename T>(const T& value) {
          if constexpr (!std::is_same_v<T, std::monostate>) {
            json[setting.first] = value;
          }
        },
        setting.second);
  }
  return json;
}

std::optional<std::string> difference(const Json& saved, const RunDescription& described,
                                      const Dataset& data) {
  RunDescription earlier;
  for (const auto& [name, value] : saved.items()) {
    const bool is_same_data = name == "data" && value.is_array() && value == data_in_version1(data);
    earlier.add(name, is_same_data ? described.text().at(name) : value_of(value));
  }
  return described.difference_from(earlier.text());
}

void check_same_run(const std::optional<std::string>& difference,
                    const std::filesystem::path& folder) {
  TORCH_CHECK(!difference, "the run in ", folder, " has ", *difference,
              ": repeat its options, choose another --out, or pass --overwrite");
}

} // namespace mnist
