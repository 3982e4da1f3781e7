#pragma once

#include <liestack/train/options.h>

namespace mnist {

/// Shows one bar per stage on a terminal, and one line per epoch in a pipe.
std::function<void(const liestack::Progress&)> make_progress_display();

} // namespace mnist
