liestack_add_program(benchmarks eigenvectors.cpp files.cpp main.cpp methods.cpp pretraining_steps.cpp
  scaling.cpp small_matrices.cpp step_cost.cpp)
target_link_libraries(benchmarks PRIVATE benchmark::benchmark)

add_custom_target(benchmark-report
  COMMAND "${Python3_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/report.py" $<TARGET_FILE:benchmarks>
          "${PROJECT_BINARY_DIR}/benchmark-out"
  DEPENDS benchmarks USES_TERMINAL VERBATIM)
