#pragma once

#include "model/settings.h"

namespace mnist {

/// What the command line asks for.
struct Arguments {
  std::string command;
  Settings settings;
  Places places;
  std::vector<std::filesystem::path> models;
  bool quick = false;
};

/// Nothing if the command line asked for help, which is then printed.
std::optional<Arguments> parse_arguments(int argc, char** argv);

} // namespace mnist
