#include "io/export/requests.h"

namespace liestack::detail {
namespace {

// Sizes are checked up to the first, or up to a trusted one, but never past the second.
constexpr int64_t kUsualEnd = 1 << 20;
constexpr int64_t kFurthestEnd = int64_t{1} << 40;

} // namespace

Requests::Requests(const SampleInputs& inputs, const ExportOptions& options)
    : inputs_(inputs), pinned_(inputs.shape().size()) {
  for (const auto& [input, dimension] : options.pinned()) {
    pinned_[index_of("pin", input, dimension)] = true;
  }
  for (const auto& [input, dimension, most] : options.trusted()) {
    const size_t index = index_of("trust_up_to", input, dimension);
    TORCH_CHECK(!pinned_[index], "dimension ", dimension, " of input ", input,
                " is given to both pin and trust_up_to: leave one out");
    TORCH_CHECK(most >= inputs.shape()[index], "trust_up_to takes the largest size to accept, but ",
                most, " is less than the example's ", inputs.shape()[index]);
    trusted_[index] = most;
  }
}

size_t Requests::index_of(const char* option, int64_t input, int64_t dimension) const {
  TORCH_CHECK(input >= 0 && input < std::ssize(inputs_.tensors()), option, " names input ", input,
              ", but the example's tensors are 0 to ", inputs_.tensors().size() - 1);
  const int64_t rank = inputs_.tensors()[input].dim();
  TORCH_CHECK(dimension >= -rank && dimension < rank, option, " names dimension ", dimension,
              " of input ", input, ", which has ", rank, " dimensions");
  const auto first =
      std::ranges::find(inputs_.places(), static_cast<size_t>(input), &SampleInputs::Place::input);
  return (first - inputs_.places().begin()) + ((dimension + rank) % rank);
}

int64_t Requests::trusted_size(const Axis& axis) const {
  int64_t size = axis.example;
  for (const size_t index : axis.dimensions) {
    if (const auto found = trusted_.find(index); found != trusted_.end()) {
      size = std::max(size, found->second - inputs_.shape()[index] + axis.example);
    }
  }
  return axis.in_step(size);
}

std::vector<Axis> Requests::with_ends(std::vector<Axis> axes) const {
  for (Axis& axis : axes) {
    axis.most = axis.in_step(
        std::max({kUsualEnd, 4 * axis.example, std::min(trusted_size(axis), kFurthestEnd)}));
  }
  return axes;
}

void Requests::widen_where_trusted(Region& region) const {
  for (const auto& [index, most] : trusted_) {
    int64_t room = 0;
    int64_t step = 1;
    for (const Axis& axis : region.axes) {
      if (std::ranges::count(axis.dimensions, index) > 0) {
        room = std::max(room, axis.limit - axis.example);
        step = axis.step;
      }
    }
    const auto [input, dimension] = inputs_.places()[index];
    const int64_t example = inputs_.shape()[index];
    TORCH_CHECK((most - example) / step * step <= room, "trust_up_to names ", most,
                " for dimension ", dimension, " of input ", input, ", but past ", example + room,
                " the module was seen to fail, or to do what the file would not. Nothing was "
                "written");
  }
  for (Axis& axis : region.axes) {
    axis.most = std::max(axis.most, trusted_size(axis));
  }
}

} // namespace liestack::detail
