#pragma once

#include "data/dataset.h"
#include "model/settings.h"
#include "run/json.h"

#include <liestack/train/run_description.h>

namespace mnist {

/// All that decides the result of `command`: its resume identity, and the settings in metrics.json.
liestack::RunDescription describe(const std::string& command, const Settings& settings,
                                  const Dataset& data);

/// Adds what tells `data` from another data set.
void add_data(liestack::RunDescription& description, const Dataset& data);

Json to_json(const liestack::RunDescription& description);

/// The first way in which the run `saved` by `to_json` differs from the one `described` on `data`.
std::optional<std::string> difference(const Json& saved, const liestack::RunDescription& described,
                                      const Dataset& data);

/// Throws, naming `folder`, if there is a `difference`.
void check_same_run(const std::optional<std::string>& difference,
                    const std::filesystem::path& folder);

} // namespace mnist
