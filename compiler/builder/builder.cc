#include "compiler/builder/builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "compiler/analysis/verify.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/checks.h"
#include "compiler/ops/scan.h"

namespace lmc {
namespace {

constexpr const char* kSeed = "random.seed";
constexpr const char* kCounter = "random.counter";

void declare(Module& module, const Global& global) {
  const auto first = std::ranges::find(module.globals, global.name, &Global::name);
  if (first == module.globals.end()) return module.globals.push_back(global);
  if (first->kind != global.kind || first->type != global.type) {
    throw Error("@{} is a {} of {} here, but a {} of {} where first used", global.name, global.kind,
                global.type, first->kind, first->type);
  }
  if (first->fill != global.fill) {
    throw Error("@{} has another initial value here than where first used", global.name);
  }
}

/// The scan whose body is being recorded, or null.
Node* enclosing_scan() { return InsertionPoint::current().region().owner; }

}  // namespace

Value EntryPoint::input(std::string name, Type type) {
  return function_.body.add_argument(std::move(type), std::move(name));
}

void EntryPoint::output(std::string name, Value value) {
  require_outside_scan(strf("output '{}'", name));
  if (!value) throw Error("the output '{}' is an empty Value", name);
  function_.body.yields.push_back(value);
  function_.output_names.push_back(std::move(name));
}

Value EntryPoint::parameter(std::string name, Shape shape, Fill fill) {
  return read({std::move(name), Global::Kind::kParameter, {DType::kF32, std::move(shape)}, fill});
}

Value EntryPoint::state(std::string name, Type type, Fill fill) {
  return read({std::move(name), Global::Kind::kState, std::move(type), fill});
}

// One load serves every mention, so that a gradient for it counts them all.
Value EntryPoint::read(Global global) {
  if (Node* scan = enclosing_scan()) {
    const InsertionPoint outside(*scan);
    return read(std::move(global));
  }
  declare(module_, global);
  Value& loaded = loads_[global.name];
  if (!loaded) {
    loaded = load(global.name, global.type);
    if (global.kind == Global::Kind::kParameter) parameters_.push_back(loaded);
  }
  return loaded;
}

void EntryPoint::update(Value current, Value next) {
  const Node* load = current ? current.made_by(kLoad) : nullptr;
  if (!load) throw Error("update: {} is not a parameter or state", current);
  const std::string& name = load->text("global");
  require_outside_scan(strf("update @{}", name));
  if (next && next.type() != current.type()) {
    throw Error("update: {} cannot become {}", describe(current), describe(next));
  }
  if (updated_.contains(name)) throw Error("update: @{} is updated twice", name);
  store(name, next);
  updated_.insert(name);
}

Value EntryPoint::random_uniform(Shape shape) { return draw(std::move(shape), std::identity()); }

Value EntryPoint::random_mask(Shape shape, double probability) {
  if (!(probability >= 0 && probability <= 1)) {
    throw Error("random_mask: a probability is from 0 to 1, not {}", probability);
  }
  // Draws are multiples of 2^-24. So is this bound, so that every precision gets the same mask.
  const double bound = std::ceil(probability * 0x1p24) * 0x1p-24;
  return draw(std::move(shape), [bound](Value number) { return number < bound; });
}

// A body computes the same function at every step, so its random numbers are a sequence that is
// drawn outside. That costs no memory, as a draw is a pure function of its index.
Value EntryPoint::draw(Shape shape, const std::function<Value(Value)>& transform) {
  if (Node* node = enclosing_scan()) {
    Scan scan(*node);
    const InsertionPoint outside(*node);
    return scan.add_sequence(draw(joined({scan.steps()}, shape), transform));
  }
  const Value seed = state(kSeed, {DType::kI64}, {Fill::Kind::kSeed});
  const Value counter = state(kCounter, {DType::kI64});
  return transform(lmc::random_uniform(seed, counter, draws_++, {DType::kF32, std::move(shape)}));
}

void EntryPoint::require_outside_scan(std::string_view action) const {
  if (&InsertionPoint::current().region() == &function_.body) return;
  throw Error("cannot {} inside a scan: carry or emit the value, and use the scan's result",
              action);
}

void EntryPoint::finish() {
  if (draws_ > 0) update(loads_.at(kCounter), loads_.at(kCounter) + 1);
}

Dim Builder::dimension(const std::string& name, int64_t usual_extent) {
  const int64_t first = module_.dimensions.emplace(name, usual_extent).first->second;
  if (first != usual_extent) {
    throw Error("the dimension '{}' is {} here, but {} where first used", name, usual_extent,
                first);
  }
  return Dim::symbol(name);
}

void Builder::property(const std::string& name, std::string value) {
  module_.properties[name] = std::move(value);
}

void Builder::entry_point(std::string name, const std::function<void(EntryPoint&)>& record) {
  std::list<Function> pending(1);
  Function& function = pending.front();
  function.name = std::move(name);
  const size_t earlier_globals = module_.globals.size();
  try {
    const InsertionPoint inside(function.body);
    EntryPoint entry(module_, function);
    record(entry);
    entry.finish();
  } catch (const Error& error) {
    module_.globals.resize(earlier_globals);
    throw Error("in @{}: {}", function.name, error.what());
  } catch (...) {
    module_.globals.resize(earlier_globals);
    throw;
  }
  module_.functions.splice(module_.functions.end(), pending);
}

Module Builder::finish() {
  verify_model(module_);
  return std::exchange(module_, {});
}

}  // namespace lmc
