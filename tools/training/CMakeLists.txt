# Training, evaluation and decoding. trainer/train.h and tasks/task_kinds.h are the ways in.
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(LMC_DATE_INCLUDE date/date.h REQUIRED)

lmc_sources(sources .)
add_library(lmc_training STATIC ${sources})
target_include_directories(lmc_training SYSTEM PRIVATE ${LMC_DATE_INCLUDE})
target_link_libraries(lmc_training PUBLIC lmc_compiling
                      PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
