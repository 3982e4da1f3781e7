# Gives CTest a test for each suite of the GoogleTest `program`. One for each case would spend more
# time loading LibTorch than testing.
execute_process(COMMAND "${program}" --gtest_list_tests OUTPUT_VARIABLE listing RESULT_VARIABLE failed)
if(failed)
  add_test(unit_tests "${program}") # It fails too, and shows why.
endif()
string(REGEX MATCHALL "\n[A-Za-z][^. \n]*" suites "\n${listing}")
foreach(suite IN LISTS suites)
  string(STRIP "${suite}" suite)
  add_test("${suite}" "${program}" "--gtest_filter=${suite}.*" --gtest_brief=1)
  set_tests_properties("${suite}" PROPERTIES TIMEOUT 900)
endforeach()
set_tests_properties(Each/ExportedModel PROPERTIES FIXTURES_SETUP exported COST 200)
