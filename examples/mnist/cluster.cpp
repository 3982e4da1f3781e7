#include "cluster.h"

#include <c10/util/Exception.h>

#ifdef LIESTACK_WITH_GLOO
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#endif

#include <charconv>
#include <cstdlib>
#include <string>

namespace mnist {
namespace {

std::string environment(const char* name, const char* fallback = nullptr) {
  const char* value = std::getenv(name);
  TORCH_CHECK(value != nullptr || fallback != nullptr, "WORLD_SIZE is set but ", name,
              " is not: start mnist with torchrun --no-python");
  return value != nullptr ? value : fallback;
}

int environment_number(const char* name, const char* fallback = nullptr) {
  const std::string text = environment(name, fallback);
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  TORCH_CHECK(number >= 0, name, " must be a number, got \"", text, "\"");
  return number;
}

} // namespace

Cluster join_cluster() {
  const int size = environment_number("WORLD_SIZE", "1");
  if (size <= 1) {
    return {};
  }
#ifdef LIESTACK_WITH_GLOO
  using Gloo = c10d::ProcessGroupGloo;
  constexpr std::chrono::minutes kTimeout(5);
  const int rank = environment_number("RANK");
  c10d::TCPStoreOptions store_options;
  store_options.port = environment_number("MASTER_PORT");
  // torchrun usually hosts the store itself, and keeps its keys across restarts.
  store_options.isServer = rank == 0 && environment("TORCHELASTIC_USE_AGENT_STORE", "") != "True";
  store_options.waitWorkers = false;
  store_options.timeout = kTimeout;
  const auto store = c10::make_intrusive<c10d::PrefixStore>(
      "mnist/" + environment("TORCHELASTIC_RESTART_COUNT", "0"),
      c10::make_intrusive<c10d::TCPStore>(environment("MASTER_ADDR"), store_options));

  const auto options = Gloo::Options::create(kTimeout);
  const std::string interface = environment("GLOO_SOCKET_IFNAME", "");
  options->devices.push_back(interface.empty() ? Gloo::createDefaultDevice()
                                               : Gloo::createDeviceForInterface(interface));
  const auto gloo = c10::make_intrusive<Gloo>(store, rank, size, options);
  return {std::shared_ptr<c10d::Backend>(gloo.get(), [gloo](c10d::Backend*) {}), rank};
#else
  C10_THROW_ERROR(Error, c10::str("WORLD_SIZE is ", size,
                                  ", but this mnist was built without Gloo: install its "
                                  "headers (Debian: libgloo-dev) and configure again"));
#endif
}

} // namespace mnist
