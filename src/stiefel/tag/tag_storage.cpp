#include "stiefel/tag/tag_storage.h"

#include "stiefel/tag/drift_watch.h"

#include <torch/csrc/autograd/variable.h>

namespace liestack::detail {
namespace {

// A name is one of these, for a tag with its constraint, and then a space and any label.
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

Constraint constraint_of(const at::Tensor& weight) {
  const std::string_view name = weight.name();
  return name.starts_with(kTagPrefix)
             ? constraint_in(name.substr(0, name.find(' ')).substr(kTagPrefix.size()))
             : Constraint();
}

void set_constraint(const at::Tensor& weight, const Constraint& constraint) {
  if (constraint != constraint_of(weight)) {
    rename(weight, constraint ? c10::str(kTagPrefix, text_of(constraint)) : "", label_of(weight));
  }
  record_as_on_manifold(weight);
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
  if (constraint_of(weight) && label_of(weight).empty()) {
    rename(weight, weight.name(), label);
  }
}

std::string in_words(const at::Tensor& weight, const std::string& place) {
  const std::string_view label = label_of(weight);
  return c10::str(constraint_of(weight) ? "the tagged weight " : "the parameter ",
                  label.empty() ? "" : c10::str("\"", label, "\" "), "of shape ", weight.sizes(),
                  label.empty() && !place.empty() ? " (" + place + ")" : "");
}

} // namespace liestack::detail
