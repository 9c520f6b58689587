// A plan takes only those values of an input that give its own shapes. Commands that make up their
// inputs find such values here.
#pragma once

#include <functional>
#include <string>

#include "compiler/ir/module.h"
#include "lmc/runtime.h"
#include "tools/reference/executor.h"

namespace lmc {

/// The number nearest to this one that the input of that name may hold.
using Limiter = std::function<double(const std::string& input, double number)>;

/// For the entry's inputs that decide a shape, values that give the module's dimensions. Throws
/// Error if it finds none.
NamedElements find_shape_inputs(const Module& module, const std::string& entry,
                                const Limiter& limit = {});

/// Writes such values to an instance of the plan.
void write_shape_inputs(lmc_instance* instance, const lmc_plan& plan, const std::string& entry);

}  // namespace lmc
