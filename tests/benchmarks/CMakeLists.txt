liestack_add_program(benchmarks eigenvectors.cpp features.cpp files.cpp large_data.cpp lbfgs.cpp
  main.cpp many_weights.cpp methods.cpp pretraining_steps.cpp replay.cpp scaling.cpp small_matrices.cpp
  step_cost.cpp tagged_models.cpp)
target_include_directories(benchmarks PRIVATE ../../src)
target_compile_definitions(benchmarks PRIVATE MNIST_DIRECTORY="${LIESTACK_MNIST_DIR}")
target_link_libraries(benchmarks PRIVATE benchmark::benchmark CLI11::CLI11 mnist_data)
add_dependencies(benchmarks mnist-data)

set(LIESTACK_BENCHMARK_DEVICE cpu CACHE STRING "The --device of the benchmark preset")
add_custom_target(benchmark-report
  COMMAND "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python"
          "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/report.py" $<TARGET_FILE:benchmarks>
          "${PROJECT_BINARY_DIR}/benchmark-out" "${LIESTACK_MNIST_DIR}"
          --device ${LIESTACK_BENCHMARK_DEVICE}
  DEPENDS benchmarks $<TARGET_NAME_IF_EXISTS:liestack_python> USES_TERMINAL VERBATIM)

add_custom_target(benchmark-features
  COMMAND "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${PROJECT_BINARY_DIR}/python"
          "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/features.py"
          "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" "${LIESTACK_MNIST_DIR}"
  DEPENDS benchmarks mnist $<TARGET_NAME_IF_EXISTS:liestack_python> USES_TERMINAL VERBATIM)
