#pragma once

#include <c10/util/Exception.h>

/// The errors that a caller can act on. Every other error of liestack is a plain `c10::Error`.
namespace liestack {

/// Training has produced NaN or Inf. A lower learning rate usually mends it.
class DivergenceError : public c10::Error {
 public:
  using Error::Error;
};

/// An optimizer has refused a gradient that holds NaN or Inf, or a step that would overflow.
/// Nothing was changed, so the caller can skip the batch and go on.
class NonFiniteGradientError : public DivergenceError {
 public:
  using DivergenceError::DivergenceError;
};

/// The network is not of a kind for which a radius can be proven.
class NotCertifiableError : public c10::Error {
 public:
  using Error::Error;
};

} // namespace liestack
