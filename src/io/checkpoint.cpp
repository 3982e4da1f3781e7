#include "liestack/io/checkpoint.h"

#include "io/archive.h"
#include "io/zip.h"
#include "liestack/nn/lie_autoencoder.h"
#include "liestack/nn/rbm.h"
#include "nn/newer_tensors.h"
#include "nn/rbm/units.h"
#include "stiefel/tag/tag_storage.h"
#include "support/fail.h"

#include <array>
#include <charconv>

namespace liestack {
namespace {

constexpr std::array<std::string_view, 4> kStackKindNames{"encoder", "classifier", "autoencoder",
                                                          "regressor"};

constexpr const char* kUntrained = "untrained";

std::string tag_key(const std::string& tensor_name) {
  return tensor_name + ".orthonormal";
}

// Adds the options of one of our layers without which its tensors mean something else.
void add_meaning(const torch::nn::Module& module, const std::string& prefix,
                 detail::NamedText& text) {
  if (const auto* dense = module.as<Dense>()) {
    text[prefix + "activation"] = name_of(dense->activation);
    text[prefix + "input_activation"] = name_of(dense->input_activation);
    text[prefix + "categories"] = std::to_string(dense->categories);
  } else if (const auto* lie = module.as<LieAutoencoder>()) {
    text[prefix + "activation"] = name_of(lie->options.activation());
    text[prefix + "centred"] = lie->options.centred() ? "true" : "false";
    text[prefix + "has_gain"] = lie->options.gain() ? "true" : "false";
  } else if (const auto* rbm = module.as<RBM>()) {
    text[prefix + "visible_mean"] = detail::name_of_mean(rbm->options.visible_units());
    text[prefix + "categories"] = std::to_string(rbm->options.categories());
    text[prefix + "hidden_mean"] = detail::name_of_mean(rbm->options.hidden_units());
  }
}

// Calls `visit` with `module` and each one within it, and the prefix of its tensors' names.
template <typename Module, typename Visit>
void for_each_module(Module& module, const std::string& prefix, const Visit& visit) {
  visit(module, prefix);
  for (const auto& child : module.named_children()) {
    for_each_module<Module>(*child.value(), prefix + child.key() + ".", visit);
  }
}

// A file without the flags leaves it to the tensors to show that a layer was trained.
void read_flags(torch::nn::Module& module, const detail::NamedText& text) {
  for_each_module(module, "", [&](torch::nn::Module& each, const std::string& prefix) {
    if (auto* layer = dynamic_cast<Trainable*>(&each)) {
      const auto found = text.find(prefix + kUntrained);
      layer->untrained = found == text.end() || found->second == "true";
    }
  });
}

detail::Archive archive_of(std::string content, const torch::nn::Module& module) {
  detail::Archive archive{std::move(content), {}, detail::tensors_of(module)};
  for_each_module(module, "", [&](const torch::nn::Module& each, const std::string& prefix) {
    add_meaning(each, prefix, archive.text);
    if (const auto* layer = dynamic_cast<const Trainable*>(&each)) {
      archive.text[prefix + kUntrained] = layer->untrained ? "true" : "false";
    }
  });
  for (const auto& [name, tensor] : archive.tensors) {
    if (const detail::Constraint constraint = detail::constraint_of(tensor)) {
      archive.text[tag_key(name)] = text_of(constraint);
    }
  }
  return archive;
}

detail::Constraint saved_tag(const detail::Archive& archive, const std::string& name) {
  const auto found = archive.text.find(tag_key(name));
  if (found == archive.text.end()) {
    return {};
  }
  const std::string& text = found->second;
  const detail::Constraint constraint = detail::constraint_in(text);
  TORCH_CHECK(constraint.fits(archive.tensors.at(name)), "the saved tag \"", text,
              "\" does not fit \"", name, "\"");
  return constraint;
}

// The saved architecture. Unless it `has_saved_sizes`, its tensors are as small as they can be.
Stack stack_like(detail::Archive archive, bool has_saved_sizes) {
  for (auto& [name, tensor] : archive.tensors) {
    std::vector<int64_t> least(tensor.dim(), 1);
    if (name.ends_with("_scaling") && !least.empty()) {
      least[0] = 2;
    }
    tensor = has_saved_sizes ? tensor.to(at::kMeta) : tensor.new_empty(least);
  }
  std::vector<Dense> layers;
  const auto key = [&](const char* name) { return c10::str(layers.size(), ".", name); };
  while (archive.tensors.contains(key("weight"))) {
    const std::string& text = archive.text[key("categories")];
    int64_t categories = 0;
    std::from_chars(text.data(), text.data() + text.size(), categories);
    layers.emplace_back(
        DenseOptions(archive.tensors[key("weight")], archive.tensors[key("bias")])
            .centre(archive.tensors[key("centre")])
            .gain(archive.tensors[key("gain")])
            .input_scaling(archive.tensors[key("input_scaling")])
            .output_scaling(archive.tensors[key("output_scaling")])
            .categories(has_saved_sizes ? categories : 0)
            .activation(activation_named(archive.text[key("activation")]))
            .input_activation(activation_named(archive.text[key("input_activation")])));
  }
  const auto* const kind = std::ranges::find(kStackKindNames, archive.text["kind"]);
  TORCH_CHECK(kind != kStackKindNames.end(), "unknown kind \"", archive.text["kind"], "\"");
  return Stack(StackOptions(layers, static_cast<StackKind>(kind - kStackKindNames.begin())));
}

// Layers and stacks copy their tensors, which would take longer than reading the file. So one stack
// without memory checks the shapes, and one of single numbers then takes the tensors over.
Stack stack_of(const detail::Archive& archive) {
  const Stack checked = stack_like(archive, /*has_saved_sizes=*/true);
  Stack stack = stack_like(archive, /*has_saved_sizes=*/false);
  Dense(stack->layers().front())->categories = checked->layers().front()->categories;
  const detail::NamedTensors tensors = detail::tensors_of(*stack);
  for (const auto& [name, saved] : archive.tensors) {
    TORCH_CHECK(tensors.contains(name), "\"", name, "\" is no tensor of a stack");
    const at::Tensor& tensor = tensors.at(name);
    const bool is_shared = saved.storage().use_count() > 1;
    tensor.set_data(saved.to(tensor.scalar_type(), false, /*copy=*/is_shared).contiguous());
    detail::set_constraint(tensor, saved_tag(archive, name));
    detail::offer_label(tensor, name);
  }
  read_flags(*stack, archive.text);
  return stack;
}

} // namespace

void save_stack(const Stack& stack, const std::filesystem::path& path) {
  detail::Archive archive = archive_of("stack", *stack);
  archive.text["kind"] = kStackKindNames.at(static_cast<size_t>(stack->kind()));
  detail::write_archive(archive, path);
}

Stack load_stack(const std::filesystem::path& path) {
  const detail::Archive archive = detail::read_archive(path, {"stack"});
  try {
    return stack_of(archive);
  } catch (const c10::Error& error) {
    detail::fail(path, " is damaged: ", error.msg());
  }
}

void save_weights(const torch::nn::Module& module, const std::filesystem::path& path) {
  detail::write_archive(archive_of("weights", module), path);
}

void load_weights(torch::nn::Module& module, const std::filesystem::path& path) {
  const detail::Archive archive = detail::read_archive(path, {"weights", "stack"});
  const detail::Archive model = archive_of("weights", module);
  const detail::NamedTensors& targets = model.tensors;
  for (const auto& [name, saved] : archive.text) {
    const auto ours = model.text.find(name);
    TORCH_CHECK(ours == model.text.end() || ours->second == saved || name.ends_with(tag_key("")) ||
                    name.ends_with(kUntrained),
                path, " has ", name, " ", saved, ", but the model has ", ours->second,
                ": build the model with the options that it was saved with");
  }
  std::map<std::string, detail::Constraint> tags;
  for (const auto& [name, tensor] : archive.tensors) {
    tags[name] = saved_tag(archive, name);
  }
  const detail::NamedTensors saved = detail::with_newer_tensors(archive.tensors, targets);
  detail::check_fit(targets, saved, path.string());
  detail::restore(targets, saved);
  read_flags(module, archive.text);
  for (const auto& [name, target] : targets) {
    if (tags[name]) {
      detail::set_constraint(target, tags[name]);
      detail::offer_label(target, name);
    }
  }
}

void check_intact(const std::filesystem::path& path) {
  TORCH_CHECK(detail::read_records(path, [](const detail::Record&) {}), path,
              " has no checksums, so it cannot be checked: save it again after "
              "torch.serialization.set_crc32_options(True)");
}

Checkpointer checkpoint_file(const std::filesystem::path& path) {
  const auto load = [path] {
    return std::filesystem::exists(path) ? detail::read_archive(path, {"snapshot"}).tensors
                                         : Snapshot();
  };
  const auto save = [path](const Snapshot& snapshot) {
    detail::write_archive({"snapshot", {}, snapshot}, path);
  };
  return {load, save};
}

} // namespace liestack
