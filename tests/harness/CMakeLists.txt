add_library(lmc_harness STATIC back_end.cc emulated_gpu.cc random_headed_scan.cc
                               random_linear_scan.cc random_matrix_scan.cc random_scan.cc)
target_link_libraries(lmc_harness PUBLIC lmc_check)
set_source_files_properties(
  emulated_gpu.cc
  PROPERTIES COMPILE_DEFINITIONS LMC_HARNESS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
