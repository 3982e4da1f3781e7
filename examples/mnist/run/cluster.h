#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <string>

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

/// The device that --device names, once it has proved usable. If that leaves the index open,
/// torchrun's LOCAL_RANK decides it.
c10::Device usable_device(const std::string& name);

} // namespace mnist
