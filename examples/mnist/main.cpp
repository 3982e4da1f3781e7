#include "cli/arguments.h"
#include "cli/interrupt.h"
#include "commands/commands.h"

#include <c10/util/Exception.h>

#include <cstdio>
#include <iostream>

namespace {

void run_command(const mnist::Arguments& arguments) {
  if (arguments.command == "evaluate") {
    mnist::evaluate(arguments.models.front(), arguments.places);
  } else if (arguments.command == "certify") {
    mnist::certify(arguments.models, arguments.places);
  } else if (arguments.command == "compare") {
    mnist::compare(arguments.quick, arguments.places);
  } else {
    const auto action = arguments.command == "train"    ? mnist::train
                        : arguments.command == "sample" ? mnist::sample
                                                        : mnist::autoencode;
    action(arguments.settings, arguments.places);
  }
}

int fail(std::string_view message, int status = 1) {
  std::cerr << "mnist: " << message.substr(0, message.find('\n')) << '\n';
  return status;
}

} // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0); // So that a pipe gets each line at once.
  try {
    if (const auto arguments = mnist::parse_arguments(argc, argv)) {
      run_command(*arguments);
    }
    return 0;
  } catch (const mnist::Interrupted& interruption) {
    return fail(interruption.what(), 130);
  } catch (const c10::Error& error) {
    return fail(error.msg());
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}
