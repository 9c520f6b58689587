find_package(nlohmann_json REQUIRED)

add_executable(time_tilings time_tilings.cc)
target_link_libraries(time_tilings PRIVATE lmc_compiling nlohmann_json::nlohmann_json)
