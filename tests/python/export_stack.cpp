// Usage: export_stack STACK MODEL
// Loads a saved stack, and exports it as TorchScript.
#include <liestack/io/checkpoint.h>
#include <liestack/io/torchscript.h>

int main(int /*argc*/, char** argv) {
  liestack::export_torchscript(liestack::load_stack(argv[1]), argv[2]);
}
