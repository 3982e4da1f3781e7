#include "run/recorded.h"

#include "run/run_folder.h"

namespace mnist {

std::optional<Settings> recorded_by_another_release(const std::filesystem::path& out) {
  Json record = json_or_nothing(out / "checkpoints/run.json");
  if (record.empty()) {
    record = json_or_nothing(out / "metrics.json").value("settings", Json::object());
  }
  if (!record.contains("method") || record.value(kRelease, "") == LIESTACK_RELEASE) {
    return std::nullopt;
  }
  Settings settings;
  settings.method = method_named(record["method"].get<std::string>());
  for_each_setting([&]<typename T>(const char* name, T Settings::* member) {
    if constexpr (requires { (settings.*member).has_value(); }) {
      settings.*member =
          record[name].is_number() ? T(record[name].get<typename T::value_type>()) : T();
    } else {
      settings.*member = record.value(name, settings.*member);
    }
  });
  return settings;
}

} // namespace mnist
