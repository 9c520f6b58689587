find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(LMC_DATE_INCLUDE date/date.h REQUIRED)

lmc_sources(sources .)
add_executable(lmrun ${sources})
target_include_directories(lmrun SYSTEM PRIVATE ${LMC_DATE_INCLUDE})
target_link_libraries(lmrun PRIVATE lmc_tools lmc_models lmc_reference
                      nlohmann_json::nlohmann_json Threads::Threads)
