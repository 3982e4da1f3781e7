#pragma once

#include <memory>

namespace c10d {
class Backend;
} // namespace c10d

namespace mnist {

/// The processes that torchrun started together.
struct Cluster {
  /// Null for a process on its own.
  std::shared_ptr<c10d::Backend> backend;
  int rank = 0;
};

/// Joins the others over Gloo, as RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT describe them.
Cluster join_cluster();

} // namespace mnist
