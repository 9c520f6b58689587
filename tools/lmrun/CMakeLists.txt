lmc_sources(sources .)
add_executable(lmrun ${sources})
target_link_libraries(lmrun PRIVATE lmc_command_line lmc_training)
