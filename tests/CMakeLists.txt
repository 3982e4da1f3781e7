find_package(Python3 COMPONENTS Interpreter)

# Groups, so that several cores compile them.
set(optimizer_tests
  backend/backends_test.cpp stiefel/geometry_test.cpp stiefel/retraction/low_rank_test.cpp
  stiefel/retraction/polar_test.cpp optim/muon_test.cpp
  stiefel/retraction/series_test.cpp stiefel/tag/tag_test.cpp step/step_test.cpp optim/any_loop_test.cpp
  optim/any_weight_test.cpp optim/blocks_test.cpp
  optim/drift_test.cpp optim/lbfgs_test.cpp optim/lengths_test.cpp
  optim/lost_tags_test.cpp optim/mistakes_test.cpp optim/overflow_test.cpp optim/serialize_test.cpp
  optim/update_rules_test.cpp)
set(model_tests
  nn/autoencoders_test.cpp nn/random/noise_test.cpp nn/rbm/categorical_test.cpp
  nn/rbm/likelihood_test.cpp nn/rbm/rbm_test.cpp nn/rbm/tempering_test.cpp nn/rbm/theorems_test.cpp
  nn/rbm/variance_test.cpp nn/stack_test.cpp
  nn/conv/orthogonal_conv_test.cpp nn/sparse/sparse_linear_test.cpp
  nn/tagging/tag_module_test.cpp train/inference/certificate_test.cpp train/plan/defaults_test.cpp
  nn/lipschitz/enclosure_test.cpp train/fine_tune_test.cpp train/loop/full_batch_test.cpp
  train/pretrain_test.cpp train/data/rows_test.cpp examples/idx_test.cpp examples/shifts_test.cpp)
if(TARGET liestack_gloo)
  list(APPEND model_tests train/loop/distributed_test.cpp)
endif()
set(file_tests
  io/checkpoint_test.cpp io/damage_test.cpp train/resume/resume_test.cpp train/plan/plan_test.cpp
  train/data/columns_test.cpp io/version1_test.cpp io/version2_test.cpp io/export/forms_test.cpp
  io/export/models.cpp io/export/ranges_test.cpp io/export/shapes_test.cpp
  io/export/torchscript_test.cpp io/export/values_test.cpp)
set_source_files_properties(${optimizer_tests} PROPERTIES UNITY_GROUP optimizers)
set_source_files_properties(${model_tests} PROPERTIES UNITY_GROUP models)
set_source_files_properties(${file_tests} PROPERTIES UNITY_GROUP files)

add_library(test_main STATIC support/main.cpp)
target_precompile_headers(test_main PRIVATE "${LIESTACK_COMMON_HEADER}" <gmock/gmock.h>)
liestack_compile_as_the_library(test_main)
target_include_directories(test_main PRIVATE .)
target_compile_options(test_main PRIVATE -O0)
target_link_libraries(test_main PUBLIC GTest::gmock)

liestack_add_test_program(unit_tests ${optimizer_tests} ${model_tests} ${file_tests})
set_target_properties(unit_tests PROPERTIES UNITY_BUILD_MODE GROUP)
target_include_directories(unit_tests PRIVATE . ../src)
target_compile_definitions(unit_tests PRIVATE
  MNIST_DIRECTORY="${LIESTACK_MNIST_DIR}" TESTS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}"
  EXPORTED_DIRECTORY="${CMAKE_CURRENT_BINARY_DIR}/exported")
target_link_libraries(unit_tests PRIVATE
  test_main mnist_data ZLIB::ZLIB $<TARGET_NAME_IF_EXISTS:liestack_gloo>)
add_dependencies(unit_tests mnist-data)
file(GENERATE OUTPUT suites.cmake CONTENT "set(program \"$<TARGET_FILE:unit_tests>\")
include(\"${CMAKE_CURRENT_SOURCE_DIR}/support/add_suites.cmake\")")
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${CMAKE_CURRENT_BINARY_DIR}/suites.cmake")

# A program of its own, since the stand-in becomes the accelerator of the whole process.
liestack_add_test_program(device_tests device/device_test.cpp device/stand_in.cpp)
target_include_directories(device_tests PRIVATE . ../src)
add_test(NAME Device.StandIn COMMAND device_tests)
add_test(NAME Device.Cuda COMMAND device_tests)
set_tests_properties(Device.Cuda PROPERTIES ENVIRONMENT LIESTACK_TEST_DEVICE=cuda SKIP_RETURN_CODE 77)

liestack_add_test_program(test_tools tools/main.cpp tools/write_steps.cpp)
target_include_directories(test_tools PRIVATE .)

execute_process(COMMAND "${Python3_EXECUTABLE}" -c
  "import importlib.util as u; assert all(map(u.find_spec, ['pytest', 'torch']))"
  RESULT_VARIABLE python_lacks_modules ERROR_QUIET)
if(python_lacks_modules)
  message(STATUS "No Python with pytest and torch, so the tests of the programs are disabled")
endif()

# One process for all of `files`, since importing PyTorch takes seconds. Further arguments are
# variables of its environment.
function(liestack_add_pytest name folder files)
  list(TRANSFORM files REPLACE ".+" "${folder}/test_\\0.py")
  add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" -B -m pytest -q -p no:cacheprovider ${files})
  set(environment "LIESTACK_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" ${ARGN})
  if(Python3_EXECUTABLE MATCHES "/[.]deps/env/") # Nothing of the system's Python may reach ours.
    list(PREPEND environment PYTHONNOUSERSITE=1 PYTHONPATH= PYTHONHOME=)
  endif()
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" COST 100 LABELS programs)
  if(python_lacks_modules)
    set_tests_properties(${name} PROPERTIES DISABLED ON)
  endif()
endfunction()

function(liestack_test_programs name)
  liestack_add_pytest(Programs.${name} "${CMAKE_CURRENT_SOURCE_DIR}/examples" "${ARGN}"
    "LIESTACK_MNIST=${LIESTACK_MNIST_DIR}" "LIESTACK_GLOO=$<TARGET_NAME_IF_EXISTS:liestack_gloo>")
endfunction()

liestack_test_programs(learning mnist one_file_examples tutorial)
liestack_test_programs(files compare inputs out_folder python_files resume)
liestack_test_programs(export python_export)
set_tests_properties(Programs.export PROPERTIES FIXTURES_REQUIRED exported)

add_subdirectory(benchmarks)
add_subdirectory(package)
if(TARGET liestack_python)
  add_subdirectory(python)
endif()
