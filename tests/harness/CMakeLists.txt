add_library(lmc_harness STATIC back_end.cc caller_memory.cc random_matrix_scan.cc random_scan.cc)
target_link_libraries(lmc_harness PUBLIC lmc_check)
