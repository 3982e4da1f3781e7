#include "run/run_folder.h"

#include <ATen/ops/from_file.h>
#include <unistd.h>

#include <regex>

namespace mnist {
namespace {

namespace fs = std::filesystem;

constexpr std::array kStages{"pretraining", "head", "fine-tuning"};
constexpr const char* kMadeFolder = "made_checkpoints_folder";

// A dangling link is somebody's too.
bool is_taken(const fs::path& path) {
  std::error_code absent;
  return fs::exists(fs::symlink_status(path, absent));
}

std::string checksum_of_file(const fs::path& path) {
  const at::Tensor bytes = at::from_file(path.string(), false, fs::file_size(path), at::kByte);
  return liestack::RunDescription().add_data("file", {bytes}).text().at("file");
}

} // namespace

void create_out_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  TORCH_CHECK(!error, "cannot create --out ", folder, ": ", error.message());
}

std::optional<Json> RunFolder::unfinished_run() const {
  const Json saved = json_or_nothing(record());
  return saved.contains("command") && saved.contains("data") ? std::optional(saved) : std::nullopt;
}

bool RunFolder::holds_finished_run(const Dataset& data) const {
  if (!places_.resume) {
    return false;
  }
  const std::optional<Json> unfinished = unfinished_run();
  const auto unlike_unfinished =
      unfinished ? difference(*unfinished, description_, data) : std::nullopt;
  if (unfinished && !unlike_unfinished) {
    return false;
  }
  if (!fs::exists(metrics())) {
    check_same_run(unlike_unfinished, places_.out);
    return false;
  }
  if (const auto unlike =
          difference(read_json(metrics()).value("settings", Json::object()), description_, data)) {
    check_same_run(unfinished ? unlike_unfinished : unlike, places_.out);
  }
  return true;
}

void RunFolder::claim(std::vector<std::string> names) const {
  const std::optional<Json> unfinished = unfinished_run();
  if (unfinished && places_.resume) {
    return;
  }
  TORCH_CHECK(!unfinished || places_.overwrite, places_.out,
              " holds an unfinished run: pass --resume, or --overwrite");
  if (!unfinished) {
    for (const fs::path& path :
         {record(), checkpoint(kStages[0]), checkpoint(kStages[1]), checkpoint(kStages[2])}) {
      TORCH_CHECK(!is_taken(path), path,
                  " is not from a run of mnist, which needs that name: move "
                  "it, or choose another --out");
    }
  }
  names.insert(names.begin(), "metrics.json");
  for (const std::string& name : names) {
    const fs::path path = places_.out / name;
    TORCH_CHECK(!fs::is_directory(path), path, " is a folder: move it, or choose another --out");
    TORCH_CHECK(places_.overwrite || !is_taken(path), path,
                json_or_nothing(metrics()).contains("settings") ? " is from a finished run"
                                                                : " exists",
                ": choose another --out, or pass --overwrite");
  }
  Json described = to_json(description_);
  described[kRelease] = LIESTACK_RELEASE;
  described[kMadeFolder] =
      unfinished ? unfinished->value(kMadeFolder, true) : !is_taken(checkpoints());
  create_out_folder(checkpoints());
  if (unfinished) {
    remove_checkpoints();
  }
  write_json(record(), described);
}

// All but the record, so that what a kill leaves is still known to be ours.
void RunFolder::remove_checkpoints() const {
  for (const char* stage : kStages) {
    fs::remove(checkpoint(stage));
  }
  const std::regex cut_off(R"(((pretraining|head|fine-tuning)\.pt|run\.json)\.\d+-\d+\.partial)");
  for (const auto& entry : fs::directory_iterator(checkpoints())) {
    if (std::regex_match(entry.path().filename().string(), cut_off)) {
      fs::remove(entry);
    }
  }
}

void RunFolder::finish(const Outputs& outputs, Json results) const {
  const Json earlier_files = json_or_nothing(metrics()).value("files", Json::object());
  results["settings"] = to_json(description_);
  results["settings"][kRelease] = json_or_nothing(record()).value(kRelease, "earlier");
  for (const auto& [name, write] : outputs) {
    write(places_.out / name);
    results["files"][name] = checksum_of_file(places_.out / name);
  }
  for (const auto& [name, checksum] : earlier_files.items()) {
    const fs::path path = places_.out / fs::path(name).filename();
    if (!outputs.contains(name) && fs::is_regular_file(fs::symlink_status(path)) &&
        checksum == checksum_of_file(path)) {
      fs::remove(path);
    }
  }
  write_json(metrics(), results);

  const bool made_folder = json_or_nothing(record()).value(kMadeFolder, true);
  remove_checkpoints();
  fs::remove(record());
  if (made_folder) {
    rmdir(checkpoints().c_str()); // It spares a link, and a folder that holds anything.
  }
}

} // namespace mnist
