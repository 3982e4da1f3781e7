#include "stiefel/measurement.h"

#include <ATen/ops/stack.h>
#include <ATen/record_function.h>

#include <unordered_map>

namespace liestack::detail {

void Measurement::read(const std::vector<Measurement*>& measurements) {
  std::unordered_map<at::Device, std::vector<Measurement*>> by_device;
  for (Measurement* measurement : measurements) {
    if (measurement->pending_.defined()) {
      by_device[measurement->pending_.device()].push_back(measurement);
    }
  }
  for (const auto& [device, waiting] : by_device) {
    RECORD_USER_SCOPE("liestack::wait_for_device");
    std::vector<at::Tensor> scalars;
    for (Measurement* measurement : waiting) {
      scalars.push_back(std::exchange(measurement->pending_, {}));
    }
    const at::Tensor values = at::stack(scalars).cpu().to(at::kDouble);
    for (size_t i = 0; i < waiting.size(); ++i) {
      waiting[i]->value_ = values.const_data_ptr<double>()[i];
    }
  }
}

} // namespace liestack::detail
