#pragma once

#include <exception>

#include "runtime/ranks/world.h"

namespace lmc {

using runtime::World;

/// The program that runs a command: its place among the ranks, and its way to stop the work.
/// This class itself never asks to stop.
class Caller {
 public:
  virtual ~Caller() = default;

  /// This process alone, unless `run_as_rank` has joined others.
  World& world() { return world_; }

  virtual bool asks_to_stop() const { return false; }
  /// From true until false, a run can stop between two steps and save its work.
  virtual void set_stoppable(bool /*is_stoppable*/) {}

 private:
  World world_;
};

/// Unwinds the work that a caller has asked to stop.
struct Interrupted : std::exception {};

}  // namespace lmc
