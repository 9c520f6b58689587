lmc_add_test(calls_test FOLDERS . LIBRARIES lmc_harness lmc_compiler)
