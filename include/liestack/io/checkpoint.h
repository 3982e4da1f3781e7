#pragma once

#include <liestack/nn/stack.h>
#include <liestack/train/options.h>

#include <filesystem>

/// Self-describing, versioned files; docs/files.md gives the format. Writes are atomic: after a
/// crash or a full disk, the earlier file is intact.
namespace liestack {

/// Writes the architecture, the values and the tags of `stack`.
void save_stack(const Stack& stack, const std::filesystem::path& path);

/// The stack that `save_stack` wrote, on the CPU and in the float type that it had.
Stack load_stack(const std::filesystem::path& path);

/// Writes the parameters, buffers and tags of any module, such as a pretrained layer.
void save_weights(const torch::nn::Module& module, const std::filesystem::path& path);

/// Reads a file of `save_weights` or `save_stack`, or a Python dictionary of tensors, into
/// `module`. It converts float types, and adds tags but removes none. If names, shapes or the
/// activations of liestack's layers differ, it throws and leaves the module as it was.
void load_weights(torch::nn::Module& module, const std::filesystem::path& path);

/// Throws if the file is cut short or damaged. The functions above check this themselves, but
/// `torch::load` and `torch::jit::load` do not: call it before them.
void check_intact(const std::filesystem::path& path);

/// For `TrainOptions::checkpoint`: saves the run at `path`, and resumes from there if the file
/// exists. Each call of `pretrain`, `train_head` or `fine_tune` needs its own file.
Checkpointer checkpoint_file(const std::filesystem::path& path);

} // namespace liestack
