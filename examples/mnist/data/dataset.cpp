#include "data/dataset.h"

#include "data/idx.h"

#include <ATen/ops/tensor.h>
#include <liestack/nn/noise.h>

namespace mnist {

int64_t Split::classes() const {
  return labels.max().item<int64_t>() + 1;
}

Split Split::rows(int64_t begin, int64_t end) const {
  return {images.slice(0, begin, end), labels.slice(0, begin, end), height, width};
}

Split Split::balanced_sample(int64_t count, uint64_t seed) const {
  TORCH_CHECK(count <= size(), "--labels ", count, " is more than the ", size(),
              " training images");
  const at::Tensor order = liestack::Noise(seed).permutation(size());
  const at::Tensor shuffled = labels.cpu().index_select(0, order);
  std::vector<int64_t> seen(classes());
  std::vector<int64_t> place_in_class(size());
  for (int64_t i = 0; i < size(); ++i) {
    place_in_class[i] = seen[shuffled.const_data_ptr<int64_t>()[i]]++;
  }
  const at::Tensor firsts = at::tensor(place_in_class).argsort(/*stable=*/true, 0, false);
  const at::Tensor chosen = order.index_select(0, firsts.slice(0, 0, count)).to(labels.device());
  return {images.index_select(0, chosen), labels.index_select(0, chosen), height, width};
}

int64_t Dataset::classes() const {
  return std::max({train.classes(), test.classes(), int64_t{2}});
}

Dataset Dataset::for_validation() const {
  TORCH_CHECK(train.size() >= 6, "validation needs 6 training images, got ", train.size());
  const int64_t kept = train.size() - (train.size() / 6);
  return {train.rows(0, kept), train.rows(kept, train.size()), "validation"};
}

Split load_split(const SplitFiles& files, at::Device device) {
  const at::Tensor images = read_images(files.images);
  const at::Tensor labels = read_labels(files.labels);
  TORCH_CHECK(images.size(0) == labels.size(0), files.images, " has ", images.size(0),
              " images, but ", files.labels, " has ", labels.size(0), " labels");
  return {images.flatten(1).to(device, at::kFloat).div_(255), labels.to(device, at::kLong),
          images.size(1), images.size(2)};
}

Dataset load_dataset(const std::filesystem::path& directory, const std::string& set,
                     at::Device device) {
  Dataset data{load_split(find_files(directory, set, "train"), device),
               load_split(find_files(directory, set, "test"), device)};
  TORCH_CHECK(data.train.height == data.test.height && data.train.width == data.test.width, "in ",
              directory, " the train images are ", data.train.height, "×", data.train.width,
              ", but the test images are ", data.test.height, "×", data.test.width);
  return data;
}

} // namespace mnist
