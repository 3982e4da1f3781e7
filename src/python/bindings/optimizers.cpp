// How the groups and the state of a torch.optim optimizer meet the step.
#include "bindings/bindings.h"
#include "step/adagrad_rule.h"
#include "step/adam_rule.h"
#include "step/lbfgs/lbfgs.h"
#include "step/muon_rule.h"
#include "step/rmsprop_rule.h"
#include "step/roster.h"
#include "step/sgd_rule.h"

#include <ATen/ops/scalar_tensor.h>

#include <map>

namespace liestack::python {
namespace {

using detail::Weight;

template <typename T> void read(const py::dict& group, const char* name, T& option) {
  option = group[name].cast<T>();
}

template <typename AnyRule> std::unique_ptr<detail::Rule> rule_of(const py::dict& group) {
  auto rule = std::make_unique<AnyRule>();
  rule->for_each_option(
      [&](const char* name, auto& option, const auto&) { read(group, name, option); });
  read(group, "maximize", rule->maximize);
  rule->decoupled |=
      group.contains("decoupled_weight_decay") && group["decoupled_weight_decay"].cast<bool>();
  rule->retraction = retraction_named(group["retraction"].cast<std::string>());
  return rule;
}

std::unique_ptr<detail::Rule> rule_of_kind(const std::string& kind, const py::dict& group) {
  static const std::map<std::string, std::unique_ptr<detail::Rule> (*)(const py::dict&)> kRules{
      {"sgd", rule_of<detail::SGDRule>},         {"adam", rule_of<detail::AdamRule>},
      {"adamw", rule_of<detail::AdamWRule>},     {"rmsprop", rule_of<detail::RMSpropRule>},
      {"adagrad", rule_of<detail::AdagradRule>}, {"muon", rule_of<detail::MuonRule>}};
  return kRules.at(kind)(group);
}

/// The rule of one group, and the keys of its state.
struct GroupRule {
  GroupRule(const std::string& kind, const py::dict& group) : rule(rule_of_kind(kind, group)) {
    for (const std::string_view name : rule->state_names()) {
      keys.emplace_back(name.data(), name.size());
    }
  }

  std::unique_ptr<detail::Rule> rule;
  std::vector<py::str> keys;
};

class Stepper {
 public:
  explicit Stepper(std::string kind) : kind_(std::move(kind)) {}

  // Once all checks have passed, `step_untagged` gets the untagged parameters of each group. It is
  // left out if none has a gradient, unless the caller `awaits_checks`.
  void step(const py::list& groups, const py::object& states, const py::function& step_untagged,
            bool awaits_checks) {
    detail::Roster roster(memory_);
    std::vector<GroupRule> rules;
    std::vector<py::object> keys;
    std::vector<py::dict> weights_states;
    const py::object state_of = states.attr("get");
    std::vector<py::list> untagged(groups.size());
    bool has_untagged = false;
    ska::flat_hash_set<PyObject*> seen;
    for (size_t group = 0; group < groups.size(); ++group) {
      const py::dict options = groups[group];
      const GroupRule& rule = rules.emplace_back(kind_, options);
      for (size_t next = 0; const py::handle parameter : options[params_]) {
        const size_t index = next++;
        if (!seen.insert(parameter.ptr()).second) {
          continue;
        }
        const auto value = parameter.cast<at::Tensor>();
        if (Weight* weight = roster.add(value, *rule.rule, group, index)) {
          fetch(*weight, rule, weights_states.emplace_back(state_of(parameter, py::dict())));
          keys.push_back(py::reinterpret_borrow<py::object>(parameter));
        } else if (value.grad().defined()) {
          untagged[group].append(parameter);
          has_untagged = true;
        }
      }
    }
    if (roster.lacks_tags() && PyErr_WarnEx(PyExc_UserWarning, detail::kNoTagsWarning, 3) != 0) {
      throw py::error_already_set();
    }
    bool has_begun = false;
    try {
      const py::gil_scoped_release no_gil;
      roster.step([&] {
        has_begun = true;
        if (has_untagged || awaits_checks) {
          const py::gil_scoped_acquire gil;
          step_untagged(untagged);
        }
      });
    } catch (const c10::Error&) {
      if (has_begun) { // Our own errors promise that nothing has changed.
        raise_as_torchs(std::current_exception());
      }
      throw;
    }
    for (size_t i = 0; const Weight& weight : roster.weights()) {
      const py::dict& state = weights_states[i];
      const bool is_new = state.empty();
      keep(weight, rules[weight.group], state);
      if (is_new && !state.empty()) {
        states[keys[i]] = state;
      }
      ++i;
    }
  }

  void start_over(const std::vector<std::pair<at::Tensor, std::string>>& saved_tags) {
    detail::StepMemory::Tags tags;
    for (const auto& [parameter, text] : saved_tags) {
      tags[parameter.unsafeGetTensorImpl()] = detail::constraint_in(text);
    }
    memory_.start_over(std::move(tags));
  }

 private:
  static at::Tensor entry(const py::dict& state, const py::str& key) {
    PyObject* found = PyDict_GetItem(state.ptr(), key.ptr());
    return found == nullptr || found == Py_None ? at::Tensor()
                                                : py::handle(found).cast<at::Tensor>();
  }

  static void set_entry(const py::dict& state, const py::str& key, const at::Tensor& tensor) {
    if (tensor.defined() && !tensor.is_same(entry(state, key))) {
      state[key] = tensor;
    }
  }

  static bool is_plain_count(const at::Tensor& count) {
    return count.defined() && count.is_cpu() && count.scalar_type() == at::kFloat;
  }

  void fetch(Weight& weight, const GroupRule& rule, const py::dict& state) const {
    for (const py::str& key : rule.keys) {
      weight.state.push_back(entry(state, key));
    }
    weight.master = entry(state, master_);
    const at::Tensor count = entry(state, step_);
    weight.age = is_plain_count(count) ? std::llround(*count.const_data_ptr<float>())
                 : count.defined()     ? count.item<int64_t>()
                 : !weight.state.empty() && weight.state[0].defined() ? 1 // SGD counts no steps.
                                                                      : 0;
  }

  void keep(const Weight& weight, const GroupRule& rule, const py::dict& state) const {
    for (size_t i = 0; i < rule.keys.size(); ++i) {
      set_entry(state, rule.keys[i], weight.state[i]);
    }
    set_entry(state, master_, weight.master);
    if (const at::Tensor count = entry(state, step_); is_plain_count(count)) {
      *count.data_ptr<float>() = static_cast<float>(weight.age);
    } else if (kind_ != "sgd") {
      state[step_] = at::scalar_tensor(weight.age, at::kFloat);
    }
  }

  std::string kind_;
  detail::StepMemory memory_;
  py::str params_ = "params", step_ = "step", master_ = "master";
};

std::vector<Weight> variables_of(const std::vector<at::Tensor>& parameters) {
  std::vector<Weight> variables;
  ska::flat_hash_set<void*> seen;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (seen.insert(parameters[i].unsafeGetTensorImpl()).second) {
      variables.push_back(detail::variable_of(parameters[i], 0, i));
    }
  }
  return variables;
}

at::Tensor step_lbfgs(detail::Lbfgs& lbfgs, const py::dict& group,
                      const std::function<std::optional<at::Tensor>()>& closure) {
  detail::LbfgsSettings settings{};
  read(group, "lr", settings.lr);
  read(group, "max_iter", settings.max_iter);
  read(group, "max_eval", settings.max_eval);
  read(group, "tolerance_grad", settings.tolerance_grad);
  read(group, "tolerance_change", settings.tolerance_change);
  read(group, "history_size", settings.history_size);
  read(group, "line_search_fn", settings.line_search_fn);
  settings.maximize = group.contains("maximize") && group["maximize"].cast<bool>();
  const auto variables = variables_of(group["params"].cast<std::vector<at::Tensor>>());
  const py::gil_scoped_release no_gil;
  return lbfgs.step(variables, settings, [&] { return closure().value_or(at::Tensor()); });
}

} // namespace

void bind_optimizers(py::module_& module) {
  module.def("check_retraction", [](const std::string& name) { retraction_named(name); });

  py::class_<Stepper>(module, "Stepper", py::module_local())
      .def(py::init<std::string>())
      .def("step", &Stepper::step)
      .def("start_over", &Stepper::start_over);

  py::class_<LBFGSStatus>(module, "LBFGSStatus", py::module_local())
      .def_property_readonly("stop", [](const LBFGSStatus& status) { return name_of(status.stop); })
      .def_property_readonly("is_finished", &LBFGSStatus::is_finished)
      .def_readonly("iterations", &LBFGSStatus::iterations)
      .def_readonly("evaluations", &LBFGSStatus::evaluations)
      .def_readonly("loss", &LBFGSStatus::loss)
      .def_readonly("gradient_norm", &LBFGSStatus::gradient_norm)
      .def("__repr__", [](const LBFGSStatus& status) {
        return c10::str("LBFGSStatus(stop='", name_of(status.stop),
                        "', iterations=", status.iterations, ", evaluations=", status.evaluations,
                        ", loss=", status.loss, ", gradient_norm=", status.gradient_norm, ")");
      });

  py::class_<detail::Lbfgs>(module, "Lbfgs", py::module_local())
      .def(py::init<>())
      .def("step", step_lbfgs)
      .def("status", &detail::Lbfgs::status, py::return_value_policy::copy)
      .def("state", &detail::Lbfgs::state)
      .def("restore", [](detail::Lbfgs& lbfgs, const std::vector<at::Tensor>& parameters,
                         const std::vector<at::Tensor>& state) {
        lbfgs.restore(variables_of(parameters), state);
      });
}

} // namespace liestack::python
