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
  interleaved_backend.cpp parallel.cpp processor.cpp scratch.cpp transpose.cpp)
liestack_add_folder(stiefel drift.cpp geometry.cpp lengths.cpp matrices.cpp matrix_sign.cpp polar.cpp
  retraction/long_geodesic.cpp retraction/low_rank.cpp retraction/move.cpp retraction/polar_motion.cpp
  retraction/polynomial.cpp retraction/series.cpp
  retraction/square_geodesic.cpp retraction/tall_geodesic.cpp tag/constraint.cpp tag/drift_watch.cpp
  tag/tag.cpp tag/tag_storage.cpp tag/tagged_weights.cpp tag/tagging.cpp)
liestack_add_folder(step adagrad_rule.cpp adam_rule.cpp bucket.cpp gather.cpp headroom.cpp lost_tags.cpp
  muon_rule.cpp refusals.cpp rmsprop_rule.cpp roster.cpp rule.cpp sgd_rule.cpp step.cpp)
liestack_add_folder(step/lbfgs factor.cpp lbfgs.cpp line_search.cpp manifold.cpp pairs.cpp)
liestack_add_folder(optim lbfgs.cpp stiefel_optimizer.cpp)
liestack_add_folder(nn activation.cpp centring.cpp checks.cpp closed_form.cpp dense.cpp
  lie_autoencoder.cpp linear_stack.cpp new_stack.cpp ridge.cpp robust_pca.cpp scaling.cpp
  sparse_autoencoder.cpp stack.cpp trainable.cpp conv/geometry.cpp conv/orthogonal_conv.cpp
  conv/orthogonal_convolution.cpp lipschitz/certifier.cpp lipschitz/chain.cpp lipschitz/enclosure.cpp
  lipschitz/link.cpp lipschitz/operator_norm.cpp lipschitz/sequential.cpp
  lipschitz/margin.cpp lipschitz/max_min.cpp lipschitz/radius.cpp random/initialize.cpp random/noise.cpp
  rbm/closed_form_sgd.cpp rbm/gradients.cpp rbm/inference.cpp rbm/kernels.cpp rbm/likelihood.cpp rbm/path.cpp
  rbm/rbm.cpp rbm/state_product.cpp rbm/tempering.cpp rbm/units.cpp
  sparse/sparse_linear.cpp sparse/sparse_product.cpp sparse/sparse_rows.cpp
  tagging/layer_weights.cpp tagging/tag_module.cpp)
liestack_add_folder(train fine_tune.cpp pretrain.cpp data/columns.cpp data/copies.cpp data/rows.cpp
  data/selection.cpp inference/certificate.cpp inference/components.cpp inference/evaluate.cpp
  loop/distributed.cpp loop/loop.cpp loop/run.cpp loop/scheduled_optimizer.cpp loop/steps.cpp
  loss/problem.cpp loss/supervision.cpp plan/fine_tuning.cpp plan/likelihood.cpp
  plan/pilot.cpp plan/plan.cpp plan/rates.cpp
  plan/schedule.cpp resume/old_snapshots.cpp resume/run_description.cpp resume/saver.cpp resume/sketch.cpp
  resume/snapshot.cpp)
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
target_link_libraries(liestack PUBLIC liestack::torch)
# Square roots and comparisons vectorise only without errno and traps; neither flag changes a value.
# OpenMP's hints for vectors need no runtime.
set(loop_flags -fno-math-errno -fno-trapping-math -fopenmp-simd)
set(LIESTACK_LOOP_FLAGS ${loop_flags} PARENT_SCOPE)
# A project that names no build type still gets a fast step.
target_compile_options(liestack PRIVATE ${loop_flags} "$<$<CONFIG:>:-O2>")
