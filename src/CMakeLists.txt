include(../cmake/TorchTarget.cmake)

# at::parallel_for is a template, and silently serial without OpenMP.
find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)

# fmt as headers only, and LibTorch's own copy if it has one: nothing to link, and nothing to clash.
find_path(LIESTACK_FMT_INCLUDE_DIR fmt/format.h HINTS "${TORCH_INSTALL_PREFIX}/include" REQUIRED)
add_library(liestack_fmt INTERFACE)
target_include_directories(liestack_fmt SYSTEM INTERFACE "${LIESTACK_FMT_INCLUDE_DIR}")
target_compile_definitions(liestack_fmt INTERFACE FMT_HEADER_ONLY=1)

add_library(liestack)
add_library(liestack::liestack ALIAS liestack)

# LibTorch's headers cost more than any of our files, so each folder compiles as one.
function(liestack_add_folder folder)
  list(TRANSFORM ARGN PREPEND "${folder}/")
  target_sources(liestack PRIVATE ${ARGN})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${group})
endfunction()

liestack_add_folder(backend backend.cpp exact_scope.cpp measurement.cpp products.cpp
  tensor/tensor_backend.cpp)
liestack_add_folder(backend/cpu columns.cpp cpu_backend.cpp dense_backend.cpp dense_product.cpp gemm.cpp
  interleaved_backend.cpp processor.cpp scratch.cpp transpose.cpp)
liestack_add_folder(stiefel constraint.cpp drift.cpp drift_watch.cpp geodesic.cpp geometry.cpp lengths.cpp
  long_geodesic.cpp low_rank.cpp matrices.cpp polar.cpp series.cpp square_geodesic.cpp tag.cpp
  tag_storage.cpp tagged_weights.cpp tagging.cpp tall_geodesic.cpp)
liestack_add_folder(step adagrad_rule.cpp adam_rule.cpp bucket.cpp gather.cpp headroom.cpp lost_tags.cpp
  refusals.cpp rmsprop_rule.cpp roster.cpp rule.cpp sgd_rule.cpp step.cpp)
liestack_add_folder(step/lbfgs factor.cpp lbfgs.cpp line_search.cpp manifold.cpp pairs.cpp)
liestack_add_folder(optim lbfgs.cpp stiefel_optimizer.cpp)
liestack_add_folder(nn activation.cpp checks.cpp closed_form.cpp dense.cpp initialize.cpp layer_weights.cpp
  lie_autoencoder.cpp max_min.cpp noise.cpp rbm.cpp rbm_kernels.cpp rbm_likelihood.cpp rbm_rules.cpp
  rbm_units.cpp scalings.cpp sparse_autoencoder.cpp stack.cpp tag_module.cpp)
liestack_add_folder(train certificate.cpp closed_form_sgd.cpp columns.cpp conditioning.cpp
  distributed.cpp enclosure.cpp evaluate.cpp fine_tune.cpp first_layer.cpp fit.cpp full_batch.cpp jitter.cpp
  margin.cpp new_stack.cpp pilot.cpp pretrain.cpp radius.cpp rows.cpp run.cpp run_description.cpp
  saver.cpp schedule.cpp scheduled_optimizer.cpp selection.cpp snapshot.cpp snapshot_version1.cpp
  sparse_rows.cpp stack_loss.cpp start.cpp supervision.cpp)
liestack_add_folder(io archive.cpp atomic_file.cpp checkpoint.cpp zip.cpp)
liestack_add_folder(io/export aliasing.cpp alignment.cpp any_module.cpp axes.cpp confirmation.cpp constants.cpp
  forms.cpp guards.cpp meta_kernels.cpp observer.cpp pattern.cpp points.cpp region.cpp rehearsal.cpp
  requests.cpp sample_inputs.cpp script_module.cpp size_formula.cpp stack_source.cpp subject.cpp
  survey.cpp value_audit.cpp value_checks.cpp write_watch.cpp)
liestack_add_folder(support checksum.cpp)

set_target_properties(liestack PROPERTIES
  UNITY_BUILD ON
  UNITY_BUILD_MODE GROUP
  POSITION_INDEPENDENT_CODE ON
  VISIBILITY_INLINES_HIDDEN ON
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(liestack PUBLIC cxx_std_20)
target_include_directories(liestack
  PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
  PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(liestack
  PUBLIC liestack::torch
  PRIVATE OpenMP::OpenMP_CXX "$<BUILD_INTERFACE:liestack_fmt>")
# Square roots and comparisons vectorise only without errno and traps; neither flag changes a value.
# A project that names no build type still gets a fast step.
target_compile_options(liestack PRIVATE -fno-math-errno -fno-trapping-math "$<$<CONFIG:>:-O2>")
