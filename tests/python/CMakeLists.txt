foreach(name IN ITEMS defaults distributed docs estimators independence optimizers packaging state tags
                      version2)
  liestack_add_pytest(Python.${name} test_${name}.py
    "PYTHONPATH=${PROJECT_BINARY_DIR}/python" "LIESTACK_CXX=${CMAKE_CXX_COMPILER}" SCIPY_ARRAY_API=1)
endforeach()
set_tests_properties(Python.packaging PROPERTIES LABELS package)
