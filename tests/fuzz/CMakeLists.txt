add_library(lmc_readers STATIC readers.cc seeds.cc)
target_compile_options(lmc_readers PRIVATE -O0)
target_compile_definitions(lmc_readers PRIVATE LMC_TESTS="${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(lmc_readers PUBLIC lmc_training lmc_onnx)

lmc_add_test(readers_test FOLDERS tests LIBRARIES lmc_readers lmc_compiler)

if(LMC_SANITIZE)
  add_executable(fuzzer fuzzer.cc)
  target_link_libraries(fuzzer PRIVATE lmc_readers lmc_compiler)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
