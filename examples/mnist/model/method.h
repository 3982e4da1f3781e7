#pragma once

#include <liestack/nn/rbm_rule.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace mnist {

/// What a stack is made of.
enum class LayerKind : uint8_t { Lie, RBM, Sparse, Plain };

/// A value of --method.
struct Method {
  std::string_view name;
  std::string_view summary;
  LayerKind layers;
  bool is_pretrained = true;

  /// The rules of the first RBM, and of those above it.
  liestack::RBMRule first_rule = {}, upper_rule = {};

  bool operator==(const Method& other) const { return name == other.name; }
};

constexpr Method kLie{"lie", "Lie autoencoders, orthonormal throughout", LayerKind::Lie};
constexpr Method kNone{"none", "the same stack from a random orthonormal start", LayerKind::Lie,
                       false};
constexpr Method kRbmCd{"rbm-cd",
                        "RBMs by contrastive divergence",
                        LayerKind::RBM,
                        true,
                        liestack::RBMRule::CD,
                        liestack::RBMRule::CD};
constexpr Method kRbmReba{"rbm-reba", "RBMs by the squared-error rule", LayerKind::RBM,
                          true,       liestack::RBMRule::REBA,          liestack::RBMRule::REBA};
constexpr Method kRbmHybrid{"rbm-hybrid",          "CD in the first layer, REBA above",
                            LayerKind::RBM,        true,
                            liestack::RBMRule::CD, liestack::RBMRule::REBA};
constexpr Method kRbmPcd{"rbm-pcd", "RBMs by centred persistent CD", LayerKind::RBM,
                         true,      liestack::RBMRule::PCD,          liestack::RBMRule::PCD};
constexpr Method kRbmTempered{
    "rbm-tempered", "RBMs by parallel tempering", LayerKind::RBM,
    true,           liestack::RBMRule::Tempered,  liestack::RBMRule::Tempered};
constexpr Method kSae{"sae", "ordinary sigmoid autoencoders", LayerKind::Sparse};
constexpr Method kPlain{"plain", "an ordinary network, not pretrained", LayerKind::Plain, false};

constexpr std::array kMethods{kLie,    kNone,        kRbmCd, kRbmReba, kRbmHybrid,
                              kRbmPcd, kRbmTempered, kSae,   kPlain};

/// One of `kMethods`.
constexpr Method method_named(std::string_view name) {
  return *std::ranges::find(kMethods, name, &Method::name);
}

} // namespace mnist
