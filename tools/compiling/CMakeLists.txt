# From a model file or folder to a plan for this machine. plan/make_plan.h is the way in.
lmc_sources(sources .)
add_library(lmc_compiling STATIC ${sources})
target_link_libraries(lmc_compiling PUBLIC lmc_common lmc_models lmc_reference lmc_text)
