find_package(nlohmann_json REQUIRED)

lmc_sources(sources .)
add_library(lmc_common STATIC ${sources})
target_link_libraries(lmc_common PUBLIC lmc_compiler lmc_runtime
                      PRIVATE nlohmann_json::nlohmann_json)
