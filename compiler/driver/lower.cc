#include "compiler/driver/lower.h"

#include "compiler/backends/cpu/attach_epilogues.h"
#include "compiler/driver/pipeline.h"
#include "compiler/plan/binding.h"
#include "compiler/plan/place_collectives.h"
#include "compiler/plan/schedule.h"
#include "compiler/scan/stepwise/make_loops_resident.h"

namespace lmc {

Program lower(Module& module, const CompileOptions& options) {
  run_pipeline(module, options);
  Program program = Program::of(module);
  if (!options.target.is_cuda()) attach_epilogues(program);
  if (options.target.has_warpgroup_products()) make_loops_resident(program, options.target);
  constrain_collectives(program, options.target);
  schedule(program, options.target);
  await_collectives(program, options.target);
  prepare_for_views(program, options);
  return program;
}

}  // namespace lmc
