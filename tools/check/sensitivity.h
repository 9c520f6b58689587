// Tells a wrong result from one that the model itself makes of rounding errors.
#pragma once

#include <functional>

#include "compiler/ir/module.h"
#include "compiler/target/target.h"
#include "tools/reference/executor.h"

namespace lmc {

/// From best to worst.
enum class Verdict { kAgrees, kInconclusive, kDiffers };

/// The relative error that a result may have. Its sensitivity is how far exact arithmetic moves it
/// when what it is computed from is rounded.
double allowed_error(double tolerance, double sensitivity);
/// An error past that is inconclusive if rounding might still have made it. One that is not finite
/// never is.
Verdict judge(double error, double tolerance, double sensitivity);

/// The size of the relative errors that stand for computing in a precision.
double rounding_noise(Precision precision);

/// One draw of errors can miss the direction in which they grow, so a sensitivity is the worst of
/// this many.
inline constexpr int kPerturbations = 3;

/// Computes with float inputs and globals that are a little off, and hides that from its caller.
class Perturbed final : public Executor {
 public:
  Perturbed(const Module& module, Executor& exact, double noise, int draw);

  void write(const std::string& tensor, const Elements& elements) override;
  void run(const std::string& entry) override { exact_.run(entry); }
  Elements read(const std::string& tensor) override;

 private:
  Executor& exact_;
  double noise_;
  int draw_;
  NamedElements errors_;
};

/// The dimensions that count the steps of a scan, which must still be symbols. Those that size a
/// parameter are left out: with other extents it would be another model.
Bindings step_dimensions(Module& module);

/// Errors grow from step to step, so a shorter run can be judged where a long one cannot. Calls
/// `attempt` with no dimensions, and while that is inconclusive, with ever smaller step dimensions.
Verdict judge_over_fewer_steps(Module& module,
                               const std::function<Verdict(const Bindings& fewer)>& attempt);

}  // namespace lmc
