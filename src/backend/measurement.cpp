#include "backend/measurement.h"

#include <ATen/ops/cat.h>

#include <numeric>
#include <unordered_map>

namespace liestack::detail {

void Measurement::read(const std::vector<Measurement*>& measurements) {
  std::unordered_map<at::Device, std::vector<Measurement*>> by_device;
  for (Measurement* measurement : measurements) {
    if (!measurement->is_known()) {
      by_device[measurement->pending_.device()].push_back(measurement);
    }
  }
  for (const auto& [device, waiting] : by_device) {
    std::vector<at::Tensor> numbers;
    for (const Measurement* measurement : waiting) {
      numbers.push_back(measurement->pending_.reshape(-1));
    }
    const at::Tensor all = at::cat(numbers).cpu().to(at::kDouble);
    const auto* next = all.const_data_ptr<double>();
    for (Measurement* measurement : waiting) {
      const int64_t count = std::exchange(measurement->pending_, {}).numel();
      measurement->value_ = std::accumulate(next, next + count, 0.0, worse);
      next += count;
    }
  }
}

} // namespace liestack::detail
