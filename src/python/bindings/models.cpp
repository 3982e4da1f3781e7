#include "backend/exact_scope.h"
#include "bindings/bindings.h"
#include "liestack/liestack.h"
#include "nn/random/initialize.h"
#include "nn/rbm/likelihood.h"
#include "support/named_tensors.h"
#include "train/data/copies.h"

#include <c10/core/InferenceMode.h>

namespace liestack::python {
namespace {

/// An estimator's results do not depend on the modes that its caller has put torch in.
struct OwnSettings {
  c10::InferenceMode with_autograd{false};
  detail::FullPrecision full_precision;
};

using InOwnSettings = py::call_guard<OwnSettings, py::gil_scoped_release>;
using InOwnSettingsWithGil = py::call_guard<OwnSettings>;

template <typename Value>
Value named(const char* what, const std::string& name, const std::map<std::string, Value>& values) {
  std::string known;
  for (const auto& each : values) {
    known += (known.empty() ? "" : ", ") + each.first;
  }
  TORCH_CHECK(values.contains(name), what, " must be one of ", known, ", got \"", name, "\"");
  return values.at(name);
}

Units units_named(const std::string& name) {
  return named<Units>("units", name,
                      {{"bernoulli", Units::Bernoulli},
                       {"gaussian", Units::Gaussian},
                       {"tanh", Units::Tanh},
                       {"relu", Units::ReLU},
                       {"categorical", Units::Categorical}});
}

/// Sets an option from the keyword of that name, unless that is absent or None.
class Keywords {
 public:
  explicit Keywords(const py::dict& keywords) : keywords_(keywords) {}

  template <typename T> void read(const char* name, T& option) const {
    read<T>(name, option, std::identity());
  }

  template <typename From, typename T, typename Convert>
  void read(const char* name, T& option, const Convert& convert) const {
    if (keywords_.contains(name) && !keywords_[name].is_none()) {
      option = convert(keywords_[name].cast<From>());
    }
  }

 private:
  const py::dict& keywords_;
};

AnyLayer make_rbm(int64_t inputs, int64_t hidden, const Keywords& keywords) {
  RBMOptions options(inputs, hidden);
  keywords.read<std::string>("rule", options.rule(), [](const std::string& name) {
    return named<RBMRule>("rule", name,
                          {{"cd", RBMRule::CD},
                           {"reba", RBMRule::REBA},
                           {"pcd", RBMRule::PCD},
                           {"tempered", RBMRule::Tempered}});
  });
  keywords.read<std::string>("visible_units", options.visible_units(), units_named);
  keywords.read<std::string>("hidden_units", options.hidden_units(), units_named);
  keywords.read("k", options.k());
  keywords.read("chains", options.chains());
  keywords.read("temperatures", options.temperatures());
  keywords.read<bool>("samples_visible", options.states(), [](bool samples) {
    return samples ? std::optional(States::Sampled) : std::nullopt;
  });
  keywords.read("categories", options.categories());
  keywords.read("binarize", options.binarize());
  keywords.read("centred", options.centred());
  keywords.read("scaled", options.scaled());
  return RBM(options);
}

AnyLayer make_lie(int64_t inputs, int64_t hidden, const Keywords& keywords) {
  LieAutoencoderOptions options(inputs, hidden);
  keywords.read<std::string>("activation", options.activation(), activation_named);
  keywords.read("scaled", options.scaled());
  keywords.read("gain", options.gain());
  return LieAutoencoder(options);
}

AnyLayer make_sparse(int64_t inputs, int64_t hidden, const Keywords& /*keywords*/) {
  return SparseAutoencoder(inputs, hidden);
}

AnyLayer make_layer(const std::string& kind, int64_t inputs, int64_t hidden,
                    const py::dict& options, uint64_t seed) {
  const auto make = named<decltype(&make_rbm)>(
      "layer", kind, {{"lie", make_lie}, {"rbm", make_rbm}, {"sparse", make_sparse}});
  const detail::SeededStarts starts(seed);
  return make(inputs, hidden, Keywords(options));
}

template <typename Impl> std::shared_ptr<Impl> as(const AnyLayer& layer) {
  auto impl = std::dynamic_pointer_cast<Impl>(layer.module().shared_from_this());
  TORCH_CHECK(impl != nullptr, layer.module().name(), " cannot do this");
  return impl;
}

TrainOptions train_options(const Keywords& keywords) {
  TrainOptions options;
  keywords.read("automatic", options.automatic());
  keywords.read("epochs", options.epochs());
  keywords.read("batch_size", options.batch_size());
  keywords.read("lr", options.lr());
  keywords.read("momentum", options.momentum());
  keywords.read("weight_decay", options.weight_decay());
  keywords.read<std::string>("retraction", options.retraction(), retraction_named);
  keywords.read("final_lr_share", options.final_lr_share());
  keywords.read("seed", options.seed());
  keywords.read("row_weights", options.row_weights());
  keywords.read<std::string>("optimizer", options.optimizer(), [](const std::string& name) {
    return named<OptimizerKind>("optimizer", name,
                                {{"sgd", OptimizerKind::SGD},
                                 {"adam", OptimizerKind::Adam},
                                 {"lbfgs", OptimizerKind::LBFGS}});
  });
  using Show = std::function<void(const std::string&, int64_t, int64_t, double)>;
  keywords.read<Show>("on_progress", options.on_progress(), [](const Show& show) {
    return [show](const Progress& at) {
      constexpr int64_t kStepsPerCall = 50; // Each call takes the GIL.
      if (at.step == at.steps || at.step % kStepsPerCall == 0) {
        show(at.stage, ((at.epoch - 1) * at.steps) + at.step, at.epochs * at.steps, at.loss);
      }
    };
  });
  return options;
}

// Each epoch's loss and validation score, and the fields of each stage's plan.
py::tuple as_python(const History& history) {
  py::list scores;
  for (const History::Epoch& epoch : history.epochs) {
    scores.append(py::make_tuple(epoch.loss, epoch.validation));
  }
  py::dict plans;
  for (const Plan& plan : history.plans) {
    py::dict fields;
    for_each_field(plan, [&]<typename T>(const char* name, const T& field) {
      if constexpr (std::is_enum_v<T>) {
        fields[name] = name_of(field);
      } else {
        fields[name] = field;
      }
    });
    plans[fields.attr("pop")("stage")] = fields;
  }
  return py::make_tuple(scores, plans);
}

template <typename Train> py::tuple without_gil(const Train& train) {
  History history;
  {
    const py::gil_scoped_release no_gil;
    history = train();
  }
  return as_python(history);
}

void bind_layers(py::module_& module) {
  py::class_<AnyLayer>(module, "Layer", py::module_local())
      .def(py::init(&make_layer), InOwnSettingsWithGil())
      .def(
          "to",
          [](const AnyLayer& layer, const at::Tensor& like) {
            layer.module().to(like.device(), like.scalar_type());
          },
          InOwnSettings())
      .def("tensors", [](const AnyLayer& layer) { return detail::tensors_of(layer.module()); })
      .def(
          "decode",
          [](const AnyLayer& layer, const at::Tensor& code) {
            return as<LieAutoencoderImpl>(layer)->decode(code).detach();
          },
          InOwnSettings())
      .def(
          "order_components",
          [](const AnyLayer& layer, const at::Tensor& inputs,
             const std::optional<at::Tensor>& weights) {
            return order_components(as<LieAutoencoderImpl>(layer), inputs,
                                    weights.value_or(at::Tensor()));
          },
          InOwnSettings())
      .def(
          "gibbs",
          [](const AnyLayer& layer, const at::Tensor& visible, int64_t steps, uint64_t seed) {
            return as<RBMImpl>(layer)->gibbs(visible, steps, Noise(seed));
          },
          InOwnSettings())
      .def(
          "sample",
          [](const AnyLayer& layer, int64_t count, int64_t sweeps, uint64_t seed) {
            return as<RBMImpl>(layer)->sample(count, sweeps, Noise(seed));
          },
          InOwnSettings())
      .def(
          "impute",
          [](const AnyLayer& layer, const at::Tensor& rows, int64_t sweeps, uint64_t seed) {
            return as<RBMImpl>(layer)->impute(rows, sweeps, Noise(seed));
          },
          InOwnSettings())
      .def(
          "pseudo_log_likelihood",
          [](const AnyLayer& layer, const at::Tensor& visible, uint64_t seed) {
            return detail::pseudo_log_likelihood_by_content(as<RBMImpl>(layer), visible, seed)
                .detach();
          },
          InOwnSettings())
      .def(
          "free_energy",
          [](const AnyLayer& layer, const at::Tensor& visible) {
            return free_energy(as<RBMImpl>(layer), visible).detach();
          },
          InOwnSettings())
      .def(
          "exact_log_partition",
          [](const AnyLayer& layer) { return exact_log_partition(as<RBMImpl>(layer)); },
          InOwnSettings())
      .def(
          "estimate_log_partition",
          [](const AnyLayer& layer, int64_t steps, int64_t chains, uint64_t seed) {
            const auto [value, error] = estimate_log_partition(
                as<RBMImpl>(layer), AISOptions().steps(steps).chains(chains).seed(seed));
            return std::pair(value, error);
          },
          InOwnSettings())
      .def(
          "check_are_states",
          [](const AnyLayer& layer, const at::Tensor& visible) {
            detail::check_are_states(*as<RBMImpl>(layer), visible);
          },
          InOwnSettings())
      .def(
          "save",
          [](const AnyLayer& layer, const std::string& path) {
            save_weights(layer.module(), path);
          },
          InOwnSettings())
      .def(
          "load",
          [](const AnyLayer& layer, const std::string& path) {
            load_weights(layer.module(), path);
          },
          InOwnSettings());

  module.def(
      "pretrain",
      [](const std::vector<AnyLayer>& layers, const at::Tensor& inputs, const py::dict& keywords) {
        const TrainOptions options = train_options(Keywords(keywords));
        return without_gil([&] { return pretrain(layers, inputs, options); });
      },
      InOwnSettingsWithGil());
}

auto fine_tune_by_keywords(const Stack& stack, const at::Tensor& inputs, const at::Tensor& targets,
                           const py::dict& all) {
  const Keywords keywords(all);
  FineTuneOptions options(train_options(keywords));
  keywords.read("dropout", options.dropout());
  keywords.read("input_dropout", options.input_dropout());
  keywords.read("input_noise", options.input_noise());
  keywords.read("radius", options.radius());
  keywords.read("validation_split", options.validation_split());
  return without_gil([&] { return fine_tune(stack, inputs, targets, options); });
}

void bind_stacks(py::module_& module) {
  py::class_<Stack>(module, "Stack", py::module_local())
      .def("fine_tune", fine_tune_by_keywords, InOwnSettingsWithGil())
      .def(
          "to",
          [](const Stack& stack, const at::Tensor& like) {
            const bool widens =
                like.element_size() > stack->layers().front()->weight.element_size();
            stack.ptr()->to(like.scalar_type());
            for (const Dense& layer : stack->layers()) {
              if (widens && is_tagged_orthonormal(layer->weight)) {
                make_orthonormal(layer->weight); // To the digits of the wider type.
              }
            }
          },
          InOwnSettings())
      .def("certified_radius", py::overload_cast<const Stack&, const at::Tensor&>(certified_radius),
           InOwnSettings())
      .def("predict", predict, InOwnSettings())
      .def(
          "save", [](const Stack& stack, const std::string& path) { save_stack(stack, path); },
          InOwnSettings())
      .def(
          "export",
          [](const Stack& stack, const std::string& path) { export_torchscript(stack, path); },
          InOwnSettings());
  module.def(
      "count_distinct",
      [](const at::Tensor& inputs, const std::optional<at::Tensor>& weights) {
        const detail::Rows rows(inputs, inputs.options());
        const detail::Selection all(rows.size(), weights.value_or(at::Tensor()));
        return distinct(all, keys_of(rows, all)).size();
      },
      InOwnSettings());
  module.def("make_encoder", make_encoder, InOwnSettings());
  module.def(
      "make_classifier",
      [](const std::vector<AnyLayer>& layers, int64_t classes, std::optional<bool> orthonormal_head,
         uint64_t seed) {
        const detail::SeededStarts starts(seed);
        return make_classifier(layers, classes, orthonormal_head);
      },
      InOwnSettings());
  module.def("make_regressor", make_regressor, InOwnSettings());
  module.def(
      "load_stack", [](const std::string& path) { return load_stack(path); }, InOwnSettings());
}

} // namespace

void bind_models(py::module_& module) {
  bind_layers(module);
  bind_stacks(module);
}

} // namespace liestack::python
