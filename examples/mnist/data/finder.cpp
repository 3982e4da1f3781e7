#include "data/finder.h"

#include <c10/util/Exception.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <regex>
#include <set>

namespace mnist {
namespace {

namespace fs = std::filesystem;

// As in torchvision's root/MNIST/raw, and EMNIST's root/EMNIST/raw/gzip.
constexpr int kDeepestFolder = 3;

/// The files of a set, by roles such as "test-labels".
using SetFiles = std::map<std::string, fs::path>;

// In order, so that the unpacked copy of a file comes before the packed one.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), fs::directory_iterator()};
}

void add_sets_in(const fs::path& folder, const fs::path& top, std::map<std::string, SetFiles>& sets,
                 std::vector<fs::path>& subfolders) {
  static const std::regex name_form(
      R"((?:(.+)[-_])?(train|t10k|test)-(images[-.]idx3-ubyte|labels[-.]idx(?:1-ubyte|2-int))(\.gz)?)");
  std::error_code unreadable;
  for (const fs::path& path : entries_of(folder)) {
    const std::string name = path.filename().string();
    std::smatch parts;
    if (name.starts_with('.')) { // Such as the twin that macOS gives each file.
      continue;
    }
    const bool is_folder = fs::is_directory(path, unreadable);
    if (!std::regex_match(name, parts, name_form)) {
      if (is_folder) {
        subfolders.push_back(path);
      }
    } else if (!is_folder || !fs::is_empty(path)) {
      // Some archivers unpack a file into a folder of its name.
      const fs::path file = is_folder ? std::ranges::max(entries_of(path)) : path;
      const fs::path place = folder == top ? "" : folder.lexically_relative(top);
      const std::string set = parts[1].matched ? (place / parts[1].str()).string()
                              : place.empty()  ? "mnist"
                                               : place.string();
      sets[set].emplace((parts[2] == "train" ? "train-" : "test-") + parts[3].str().substr(0, 6),
                        file);
    }
  }
}

std::map<std::string, SetFiles> sets_under(const fs::path& top) {
  std::map<std::string, SetFiles> sets;
  std::vector<fs::path> folders{top};
  for (int depth = 0; depth <= kDeepestFolder; ++depth) {
    for (const fs::path& folder : std::exchange(folders, {})) {
      const size_t known = sets.size();
      std::vector<fs::path> subfolders;
      add_sets_in(folder, top, sets, subfolders);
      if (sets.size() == known) {
        folders.insert(folders.end(), subfolders.begin(), subfolders.end());
      }
    }
  }
  return sets;
}

} // namespace

SplitFiles find_files(const fs::path& folder, const std::string& set, const std::string& part) {
  TORCH_CHECK(fs::is_directory(folder), "--data ", folder, " is not a folder");
  std::map<std::string, SetFiles> sets = sets_under(folder);
  std::vector<std::string> names;
  std::vector<std::string> chosen;
  for (const auto& [name, files] : sets) {
    names.push_back(name);
    // Whole folders or the set's own name will do.
    if (set.empty() || ("/" + name + "/").find("/" + set + "/") != std::string::npos) {
      chosen.push_back(name);
    }
  }
  if (sets.contains(set)) {
    chosen = {set};
  }
  const std::string listed = fmt::format("{}", fmt::join(chosen.empty() ? names : chosen, ", "));
  TORCH_CHECK(chosen.size() <= 1, folder, " holds several data sets (", listed,
              "): choose one with --set");
  TORCH_CHECK(!chosen.empty() || sets.empty(), folder, " holds no --set ", set, ", but ", listed);

  const SetFiles& files = sets[chosen.empty() ? "" : chosen.front()];
  const auto file = [&](const std::string& kind, int dimensions) {
    TORCH_CHECK(files.contains(part + "-" + kind), folder, " has no file ",
                part == "test" ? "t10k" : part, "-", kind, "-idx", dimensions,
                "-ubyte or one like it, gzipped or not",
                files.empty() ? "" : ", beside " + files.begin()->second.filename().string());
    return files.at(part + "-" + kind);
  };
  return {file("images", 3), file("labels", 1)};
}

} // namespace mnist
