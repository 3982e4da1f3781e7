#pragma once

#include "draw/chart.h"

#include <string_view>

/// Pieces of a self-contained page. All text that they are given is our own.
namespace mnist::html {

std::string chart(std::string_view title, const Axes& axes, const std::vector<Series>& series);

/// The first row is the head.
std::string table(const std::vector<std::vector<std::string>>& rows);

std::string picture(std::string_view caption, const std::string& png);

/// The mean and, with several seeds, their range.
std::string number(const Spread& spread, int decimals = 2);

std::string page(std::string_view title, std::string_view body);

} // namespace mnist::html
