#pragma once

#include <torch/detail/static.h>

#include <concepts>
#include <utility>

namespace liestack::detail {

/// A module with two `forward`s: a `const` one, and the other kind, which is the only one that
/// `torch::nn::Sequential` and `AnyModule` can call.
struct SuitsSequential {};

} // namespace liestack::detail

/// LibTorch looks for `forward` by its address, which an overloaded function does not have.
template <std::derived_from<liestack::detail::SuitsSequential> Module>
struct torch::detail::has_forward<Module> : std::true_type {};
