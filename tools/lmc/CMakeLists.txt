find_package(nlohmann_json REQUIRED)

lmc_sources(sources .)
add_executable(lmc ${sources})
target_link_libraries(lmc PRIVATE lmc_command_line lmc_check lmc_onnx lmc_training
                      nlohmann_json::nlohmann_json)
