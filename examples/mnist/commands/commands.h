#pragma once

#include "model/settings.h"

namespace mnist {

void train(const Settings& settings, const Places& places);
void autoencode(const Settings& settings, const Places& places);
void sample(const Settings& settings, const Places& places);
void evaluate(const std::filesystem::path& model, const Places& places);
void certify(const std::vector<std::filesystem::path>& models, const Places& places);
void compare(bool quick, const Places& places);

} // namespace mnist
