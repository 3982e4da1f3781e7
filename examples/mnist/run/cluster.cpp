#include "run/cluster.h"

#include "cli/numbers.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/ones.h>

#ifdef LIESTACK_WITH_GLOO
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#endif

#include <cstdlib>
#include <random>
#include <sstream>
#include <thread>

namespace mnist {
namespace {

std::string environment(const char* name, const char* fallback = nullptr) {
  const char* value = std::getenv(name);
  TORCH_CHECK(value != nullptr || fallback != nullptr, "WORLD_SIZE is set but ", name,
              " is not: start mnist with torchrun --no-python");
  return value != nullptr ? value : fallback;
}

int environment_number(const char* name, const char* fallback = nullptr) {
  return static_cast<int>(parse_integer(name, environment(name, fallback), 0, INT32_MAX));
}

#ifdef LIESTACK_WITH_GLOO
constexpr std::chrono::minutes kTimeout(5);

// A prefix that all ranks share and no earlier attempt has used. torchrun's store outlives
// restarts, and each node counts those on its own. So each rank asks under a new random name, and
// rank 0 answers every name that it sees until the rank has confirmed.
std::string agree_on_prefix(c10d::Store& store, int rank, int size) {
  std::random_device random;
  std::string name = c10::str("mnist/", random(), "-", random());
  const auto question = [](int asking) { return c10::str("mnist/rank ", asking); };
  if (rank > 0) {
    store.set(question(rank), name);
    std::string prefix = store.get_to_str(name);
    store.set(prefix + question(rank), "confirmed");
    return prefix;
  }
  const auto deadline = std::chrono::steady_clock::now() + kTimeout;
  for (int other = 1; other < size; ++other) {
    while (!store.check({name + question(other)})) {
      TORCH_CHECK(std::chrono::steady_clock::now() < deadline, "rank ", other, " has not started");
      store.set(store.get_to_str(question(other)), name);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  return name;
}
#endif

} // namespace

Cluster join_cluster() {
  const int size = environment_number("WORLD_SIZE", "1");
  if (size <= 1) {
    return {};
  }
#ifdef LIESTACK_WITH_GLOO
  using Gloo = c10d::ProcessGroupGloo;
  const int rank = environment_number("RANK");
  c10d::TCPStoreOptions store_options;
  store_options.port = environment_number("MASTER_PORT");
  // torchrun usually hosts the store itself.
  store_options.isServer = rank == 0 && environment("TORCHELASTIC_USE_AGENT_STORE", "") != "True";
  store_options.waitWorkers = false;
  store_options.timeout = kTimeout;
  const auto shared =
      c10::make_intrusive<c10d::TCPStore>(environment("MASTER_ADDR"), store_options);
  const auto store =
      c10::make_intrusive<c10d::PrefixStore>(agree_on_prefix(*shared, rank, size), shared);

  const auto options = Gloo::Options::create(kTimeout);
  std::istringstream interfaces(environment("GLOO_SOCKET_IFNAME", ""));
  for (std::string interface; std::getline(interfaces, interface, ',');) {
    options->devices.push_back(Gloo::createDeviceForInterface(interface));
  }
  if (options->devices.empty()) {
    options->devices.push_back(Gloo::createDefaultDevice());
  }
  const auto gloo = c10::make_intrusive<Gloo>(store, rank, size, options);
  return {std::shared_ptr<c10d::Backend>(gloo.get(), [gloo](c10d::Backend*) {}), rank};
#else
  C10_THROW_ERROR(Error, c10::str("WORLD_SIZE is ", size,
                                  ", but this mnist was built without Gloo: install its "
                                  "headers (Debian: libgloo-dev) and configure again"));
#endif
}

c10::Device usable_device(const std::string& name) {
  std::string chosen = name;
  if (name != "cpu" && name.find(':') == std::string::npos &&
      std::getenv("LOCAL_RANK") != nullptr) {
    chosen += c10::str(":", environment_number("LOCAL_RANK"));
  }
  try {
    const c10::Device device(chosen);
    at::ones({1}, device).item();
    return device;
  } catch (const std::exception&) {
    C10_THROW_ERROR(Error, c10::str("--device ", chosen, chosen == name ? "" : ", by LOCAL_RANK,",
                                    " is not a device that this LibTorch and machine have"));
  }
}

} // namespace mnist
