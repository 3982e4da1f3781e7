#include "stiefel/tag_storage.h"

#include "stiefel/drift_watch.h"

#include <torch/csrc/autograd/variable.h>

#include <charconv>

namespace liestack::detail {
namespace {

// A name is one of these, for a tag with the number of matrices, and then a space and any label.
constexpr std::string_view kTagPrefix = "liestack.orthonormal:";
constexpr std::string_view kFreePrefix = "liestack.free";

void rename(const at::Tensor& weight, std::string name, std::string_view label) {
  if (!label.empty()) {
    name += name.empty() ? "" : " ";
    name += label;
  }
  torch::autograd::impl::set_name(weight, name);
}

} // namespace

int64_t tagged_matrices(const at::Tensor& weight) {
  const std::string& name = weight.name();
  int64_t count = 0;
  if (name.starts_with(kTagPrefix)) {
    std::from_chars(name.data() + kTagPrefix.size(), name.data() + name.size(), count);
  }
  return count;
}

void set_tagged_matrices(const at::Tensor& weight, int64_t count) {
  if (count != tagged_matrices(weight)) {
    rename(weight, count == 0 ? "" : c10::str(kTagPrefix, count), label_of(weight));
  }
  if (count > 0) {
    vouch_for(weight);
  }
}

bool is_marked_free(const at::Tensor& weight) {
  return weight.name().starts_with(kFreePrefix);
}

void mark_free(const at::Tensor& weight) {
  rename(weight, std::string(kFreePrefix), label_of(weight));
}

std::string_view label_of(const at::Tensor& weight) {
  const std::string_view name = weight.name();
  if (!name.starts_with(kTagPrefix) && !name.starts_with(kFreePrefix)) {
    return name;
  }
  const size_t space = name.find(' ');
  return space == std::string_view::npos ? "" : name.substr(space + 1);
}

void offer_label(const at::Tensor& weight, std::string_view label) {
  if (tagged_matrices(weight) > 0 && label_of(weight).empty()) {
    rename(weight, weight.name(), label);
  }
}

std::string in_words(const at::Tensor& weight, const std::string& place) {
  const std::string_view label = label_of(weight);
  return c10::str(tagged_matrices(weight) > 0 ? "the tagged weight " : "the parameter ",
                  label.empty() ? "" : c10::str("\"", label, "\" "), "of shape ", weight.sizes(),
                  label.empty() && !place.empty() ? " (" + place + ")" : "");
}

} // namespace liestack::detail
