#include "backend/measurement.h"

#include "backend/cpu/sums.h"
#include "backend/cpu/vectorize.h"
#include "support/float_types.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>

#include <numeric>
#include <unordered_map>

namespace liestack::detail {

Measurement Measurement::norm_of(const at::Tensor& tensor) {
  if (!is_plain(tensor)) {
    return Measurement(at::linalg_vector_norm(as_real(tensor)));
  }
  return with_element_type(tensor, [&]<typename T>(T) {
    constexpr int64_t kEntriesPerThread = 65536;
    const int64_t size = tensor.numel();
    const int64_t share = at::divup(size, threads_for(size, kEntriesPerThread));
    c10::SmallVector<T, 64> sums(size == 0 ? 0 : at::divup(size, share));
    for_each_item(std::ssize(sums), kEntriesPerThread, [&](int64_t i) {
      const T* part = tensor.const_data_ptr<T>() + (i * share);
      sums[i] = dot(part, part, std::min(share, size - (i * share)));
    });
    return Measurement(std::sqrt(std::accumulate(sums.begin(), sums.end(), T{0})));
  });
}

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
