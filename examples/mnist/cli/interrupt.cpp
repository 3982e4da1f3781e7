#include "cli/interrupt.h"

#include <atomic>
#include <csignal>

namespace mnist {
namespace {

std::atomic<bool> interrupted = false;

void handle_interrupts(void (*handler)(int)) {
  std::signal(SIGINT, handler);
  std::signal(SIGTERM, handler);
}

} // namespace

InterruptGuard::InterruptGuard() {
  handle_interrupts([](int number) {
    interrupted = true;
    std::signal(number, SIG_DFL);
  });
}

InterruptGuard::~InterruptGuard() {
  handle_interrupts(SIG_DFL);
}

bool InterruptGuard::requested() {
  return interrupted;
}

} // namespace mnist
