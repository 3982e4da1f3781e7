#include "run/run.h"

#include "cli/interrupt.h"
#include "cli/progress.h"
#include "model/recipes.h"

#include <fmt/format.h>
#include <liestack/io/checkpoint.h>
#include <liestack/io/torchscript.h>

namespace mnist {
namespace {

using Save = std::function<void(const liestack::Snapshot&)>;

Save once_a_second(const Save& save) {
  using Clock = std::chrono::steady_clock;
  return [save, last = Clock::now()](const liestack::Snapshot& snapshot) mutable {
    if (InterruptGuard::requested() || Clock::now() - last >= std::chrono::seconds(1)) {
      save(snapshot);
      last = Clock::now();
    }
  };
}

Json json_of(const liestack::Plan& plan) {
  Json json;
  for_each_field(plan, [&](const char* name, const auto& field) { json[name] = field; });
  json["optimizer"] = name_of(plan.optimizer);
  json["retraction"] = name_of(plan.retraction);
  return json;
}

Dataset data_for(const Settings& settings, const Places& places) {
  const Dataset data = load_dataset(places.data, places.set, usable_device(places.device));
  return settings.validate ? data.for_validation() : data;
}

} // namespace

Run::Run(const std::string& command, const Settings& settings, const Places& places,
         const std::vector<std::string>& files)
    : places_(places), data_(data_for(settings, places)),
      settings_(with_enough_epochs(settings, data_.train.size())),
      has_short_epochs_(settings.labels > 0 || settings_.epochs > settings.epochs),
      folder_(places, describe(command, settings_, data_)) {
  check_settings(settings_, data_);
  cluster_ = join_cluster();
  already_finished_ = folder_.holds_finished_run(data_);
  if (leads() && already_finished_) {
    fmt::print("This run is finished: see {}\n", (places.out / "metrics.json").string());
  } else if (leads()) {
    folder_.claim(files);
  }
}

Stages Run::stages() const {
  const auto options = [this](const std::string& stage) {
    liestack::Checkpointer checkpoint = liestack::checkpoint_file(folder_.checkpoint(stage));
    if (!places_.resume) {
      checkpoint.load = nullptr; // Another rank may get here before the first has cleared up.
    }
    if (has_short_epochs_) {
      checkpoint.save = once_a_second(checkpoint.save); // Such epochs are shorter than a save.
    }
    return liestack::TrainOptions()
        .checkpoint(checkpoint)
        .backend(cluster_.backend.get())
        .on_progress([this, show = make_progress_display(),
                      guard = std::make_shared<InterruptGuard>()](liestack::Progress& progress) {
          if (leads()) {
            show(progress);
          }
          progress.stop = InterruptGuard::requested();
        });
  };
  return {options, [this](const liestack::History& history) {
            for (const liestack::Plan& plan : history.plans) {
              plans_.push_back(json_of(plan));
            }
          }};
}

void Run::finish(const Outputs& outputs, Json metrics) const {
  metrics["plans"] = plans_;
  metrics["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  folder_.finish(outputs, metrics);
  fmt::print("wrote {}\n", places_.out.string());
}

Outputs model_files(const liestack::Stack& stack) {
  return {{"model.pt", [=](const auto& path) { liestack::export_torchscript(stack, path); }},
          {"stack.pt", [=](const auto& path) { liestack::save_stack(stack, path); }}};
}

Outputs::mapped_type file_of(std::string bytes) {
  return [bytes = std::move(bytes)](const auto& path) { liestack::write_atomically(path, bytes); };
}

} // namespace mnist
