lmc_add_test(api_test FOLDERS . LIBRARIES lmc_harness lmc_compiler)
