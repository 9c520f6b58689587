#include "compiler/passes/prepare/bind_dimensions.h"

#include "compiler/analysis/bounded_shapes.h"
#include "compiler/analysis/dataflow.h"
#include "compiler/analysis/verify.h"
#include "compiler/ir/division.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ops/ops.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/ranks/batch_rows.h"
#include "support/error.h"

namespace lmc {
namespace {

std::string describe(const Bindings& dimensions) {
  std::vector<std::string> items;
  for (const auto& [name, extent] : dimensions) items.push_back(strf("{}={}", name, extent));
  return items.empty() ? "none" : join(items, ", ");
}

void override_defaults(Bindings& dimensions, const Bindings& extents) {
  for (const auto& [name, extent] : extents) {
    if (!dimensions.contains(name)) {
      throw Error("the model has no dimension named '{}'; its dimensions are: {}", name,
                  describe(dimensions));
    }
    if (extent < 0) {
      throw Error("dimension '{}' must be at least 0, not {}; the model's dimensions are: {}", name,
                  extent, describe(dimensions));
    }
  }
  for (const auto& [name, extent] : extents) dimensions[name] = extent;
}

/// Gives each dimension its number, but for the bounded ones and the one that is to stay open.
class Binder {
 public:
  Binder(Module& module, std::string_view open, const Bindings& bounds = {})
      : module_(module), open_(open), bounds_(std::make_shared<const Bindings>(bounds)) {}

  void run(const Bindings& extents) {
    override_defaults(module_.dimensions, extents);
    override_defaults(module_.dimensions, *bounds_);
    try {
      bind_everywhere();
      // A tensor that only now is too large, or a slice out of range, is no fault of this pass.
      verify(module_);
    } catch (const Error& error) {
      throw Error("{}\n  dimensions: {}", error.what(), describe(module_.dimensions));
    }
  }

 private:
  Dim value_of(const std::string& name) const {
    const int64_t extent = Dim::symbol(name).evaluate(module_.dimensions);
    if (bounds_->contains(name) && extent > 1) return Dim::symbol(name, bounds_);
    return name == open_ ? Dim::symbol(name) : extent;
  }

  Dim bound(const Dim& dim) const {
    return substitute(dim, [this](const std::string& name) { return value_of(name); });
  }

  void bind_type(Type& type, const auto& owner) const {
    Shape shape;
    for (const Dim& dim : type.shape) {
      if (dim.evaluate(module_.dimensions) < 0) {
        throw Error("{} ({}) has a negative extent", owner, type);
      }
      shape.push_back(bound(dim));
    }
    type.shape = shape;
  }

  void bind_attributes(Node& node) const {
    for (auto& [name, attribute] : node.attributes) {
      const Dim* dim = std::get_if<Dim>(&attribute);
      if (!dim) continue;
      const Dim value = bound(*dim);
      attribute = node.is(kConstant) && !value.bounds()
                      ? static_cast<double>(value.evaluate(module_.dimensions))
                      : to_attribute(value);
    }
  }

  void bind_everywhere() {
    for (Global& global : module_.globals) bind_type(global.type, global.name);
    for (Function& function : module_.functions) {
      for (Value value : all_values(function.body)) bind_type(value.definition()->type, value);
      walk(function.body, [&](Node& node) { bind_attributes(node); });
    }
  }

  Module& module_;
  std::string_view open_;
  std::shared_ptr<const Bindings> bounds_;
};

void run(Module& module, const CompileOptions& options) {
  Binder(module, options.shard ? kBatch : "", options.bounds).run(options.dimensions);
  if (options.bounds.empty()) return;
  for (Function& function : module.functions) check_bounded_shapes(function);
}

const RegisteredPass kPass({
    .name = "bind-dimensions",
    .summary = "give every symbolic dimension a number",
    .run = run,
});

}  // namespace

void bind_dimensions(Module& module, const Bindings& extents) { Binder(module, "").run(extents); }

void bind_all_but_batch(Module& module, const Bindings& extents) {
  Binder(module, kBatch).run(extents);
}

}  // namespace lmc
