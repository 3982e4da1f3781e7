#include "run.h"

#include "interrupt.h"
#include "progress.h"

#include <fmt/format.h>
#include <liestack/io/checkpoint.h>
#include <liestack/train/evaluate.h>

namespace mnist {
namespace {

constexpr std::array kRunFiles{"metrics.json", "model.pt",    "stack.pt",
                               "rbm.pt",       "filters.png", "reconstructions.png",
                               "samples.png",  "map.png"};

Json to_json(const Settings& s) {
  const auto or_default = [](const auto& value) { return value ? Json(*value) : Json("default"); };
  return {{"method", s.method},
          {"layers", s.layers},
          {"activation", s.activation},
          {"paper", s.paper},
          {"k", s.k},
          {"pretrain_epochs", or_default(s.pretrain_epochs)},
          {"pretrain_lr", or_default(s.pretrain_lr)},
          {"epochs", s.epochs},
          {"batch", s.batch},
          {"lr", s.lr},
          {"weight_decay", s.weight_decay},
          {"dropout", s.dropout},
          {"input_dropout", s.input_dropout},
          {"label_smoothing", s.label_smoothing},
          {"margin", s.margin},
          {"labels", s.labels},
          {"ais_steps", s.ais_steps},
          {"seed", s.seed},
          {"validate", s.validate}};
}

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

} // namespace

at::Device usable_device(const std::string& name) {
  try {
    const at::Device device(name);
    at::ones({1}, device).item();
    return device;
  } catch (const std::exception&) {
    C10_THROW_ERROR(
        Error, c10::str("--device ", name, " is not a device that this LibTorch and machine have"));
  }
}

void create_out_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  TORCH_CHECK(!error, "cannot create --out ", folder, ": ", error.message());
}

Json fingerprint(const Dataset& data) {
  // Sums of whole numbers, which no order of summation rounds.
  const auto sum = [](const Split& split) {
    const at::Tensor ink = liestack::map_rows(
        split.images, [](const at::Tensor& rows) { return rows.gt(0.5).sum(1); });
    return (ink * (split.labels + 1)).sum().item<int64_t>();
  };
  return {data.train.size(), data.test.size(), sum(data.train), sum(data.test)};
}

void check_same_run(const Json& saved, const Json& described, const std::filesystem::path& folder) {
  for (const auto& [key, value] : described.items()) {
    const Json earlier = saved.value(key, Json());
    TORCH_CHECK(earlier == value, "the run in ", folder, " has ", key, " ", earlier.dump(),
                ", not ", value.dump(),
                ": repeat its options, choose another --out, or pass --overwrite");
  }
}

Run::Run(const std::string& command, const Settings& settings, const Places& places)
    : places_(places), description_(to_json(settings)),
      data_(load_dataset(places.data, usable_device(places.device))) {
  if (settings.validate) {
    data_ = data_.for_validation();
  }
  check_settings(settings, data_);
  description_["command"] = command;
  description_["data"] = fingerprint(data_);
  cluster_ = join_cluster();
  claim_folder();
}

void Run::claim_folder() {
  namespace fs = std::filesystem;
  const fs::path record = file("checkpoints") / "run.json";
  const bool finished = fs::exists(file("metrics.json"));
  if (places_.resume && finished) {
    const Json metrics = read_json(file("metrics.json"));
    check_same_run(metrics.value("settings", Json::object()), description_, places_.out);
    already_finished_ = true;
    if (leads()) {
      remove_checkpoints(); // In case it was killed just before it did.
      fmt::print("This run is finished: see {}\n", file("metrics.json").string());
    }
  } else if (!leads()) {
    return;
  } else if (places_.resume && fs::exists(record)) {
    check_same_run(read_json(record), description_, places_.out);
  } else {
    for (const char* name : kRunFiles) {
      TORCH_CHECK(places_.overwrite || !fs::exists(file(name)) || (fs::exists(record) && !finished),
                  file(name), " is from a finished run: choose another --out, or pass --overwrite");
    }
    TORCH_CHECK(places_.overwrite || !fs::exists(record), places_.out,
                " holds an unfinished run: pass --resume, or --overwrite");
    create_out_folder(file("checkpoints"));
    for (const char* name : kRunFiles) {
      fs::remove(file(name));
    }
    remove_checkpoints();
    fs::create_directories(file("checkpoints"));
    write_json(record, description_);
  }
}

// Only what a run puts there, since the folder may have been the user's.
void Run::remove_checkpoints() const {
  std::error_code absent_or_not_empty;
  for (const auto& entry :
       std::filesystem::directory_iterator(file("checkpoints"), absent_or_not_empty)) {
    const std::string name = entry.path().filename().string();
    for (const char* ours : {"pretraining.pt", "head.pt", "fine-tuning.pt", "run.json"}) {
      if (name == ours || (name.starts_with(ours) && name.ends_with(".partial"))) {
        std::filesystem::remove(entry);
      }
    }
  }
  std::filesystem::remove(file("checkpoints"), absent_or_not_empty);
}

StageOptions Run::stages() const {
  return [this](const std::string& stage) {
    liestack::Checkpointer checkpoint =
        liestack::checkpoint_file(file("checkpoints") / (stage + ".pt"));
    if (!places_.resume) {
      checkpoint.load = nullptr; // Another rank may get here before the first has cleared up.
    }
    if (description_.at("labels") != 0) {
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
}

void Run::finish(Json metrics) const {
  metrics["seconds"] =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  metrics["settings"] = description_;
  write_json(file("metrics.json"), metrics);
  remove_checkpoints();
  fmt::print("wrote {}\n", places_.out.string());
}

} // namespace mnist
