lmc_sources(sources cases)
add_library(lmc_op_cases STATIC ${sources})
target_compile_options(lmc_op_cases PRIVATE -O0)
target_link_libraries(lmc_op_cases PUBLIC lmc_reference)

lmc_add_test(ops_graph_test FOLDERS graph_tests LIBRARIES lmc_op_cases lmc_compiler)
lmc_add_test(ops_back_end_test FOLDERS back_end_tests
             LIBRARIES lmc_op_cases lmc_harness lmc_compiler)
lmc_add_test(ops_c_test FOLDERS c_tests LIBRARIES lmc_op_cases lmc_harness lmc_compiler ${CMAKE_DL_LIBS})
