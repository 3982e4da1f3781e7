liestack_add_test_program(write_steps write_steps.cpp)
liestack_add_test_program(export_stack export_stack.cpp)

foreach(name IN ITEMS defaults distributed docs estimators optimizers packaging tags version2)
  liestack_add_pytest(Python.${name} test_${name}.py
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python" "LIESTACK_CXX=${CMAKE_CXX_COMPILER}" SCIPY_ARRAY_API=1)
endforeach()
set_tests_properties(Python.packaging PROPERTIES LABELS package PROCESSORS 2)
