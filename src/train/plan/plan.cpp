#include "liestack/train/plan.h"

#include <array>
#include <ostream>

namespace liestack {

std::string name_of(OptimizerKind optimizer) {
  constexpr std::array kNames{"SGD", "Adam", "L-BFGS", "Muon"};
  return kNames.at(static_cast<size_t>(optimizer));
}

std::ostream& operator<<(std::ostream& stream, const Plan& plan) {
  const auto printed = [](const Plan& each) {
    std::vector<std::string> fields;
    for_each_field(each, [&]<typename T>(const char* name, const T& field) {
      if constexpr (std::is_arithmetic_v<T>) {
        fields.push_back(std::is_same_v<T, bool> && field ? name : c10::str(name, " ", field));
      } else if constexpr (std::is_same_v<T, Retraction>) {
        fields.push_back(c10::str(name, " ", name_of(field)));
      }
    });
    return fields;
  };
  stream << plan.stage << ": " << name_of(plan.optimizer);
  const std::vector<std::string> plain = printed({});
  for (size_t i = 0; const std::string& field : printed(plan)) {
    stream << (field == plain[i++] ? "" : ", " + field);
  }
  return stream;
}

} // namespace liestack
