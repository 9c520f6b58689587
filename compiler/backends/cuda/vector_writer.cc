#include "compiler/backends/cuda/vector_writer.h"

#include <algorithm>
#include <numeric>

namespace lmc::cuda {
namespace {

constexpr int64_t kWidestAccessBytes = 16;

}  // namespace

VectorWriter::VectorWriter(const Kernel& kernel, const History& history, SourceWriter& out)
    : kernel_(kernel),
      graph_(kernel.graph),
      history_(history),
      out_(out),
      text_(graph_,
            [this](ScalarId id) { return trip_subscript(id) + (width(id) > 1 ? "[l]" : ""); }) {}

// A vector is one access, so that a warp's accesses leave no gaps.
void VectorWriter::vectorise_last(const std::vector<ScalarId>& variables, int64_t most) {
  if (variables.empty()) return;
  for (ScalarId id : kernel_.live_scalars()) {
    if (graph_[id].kind == Scalar::Kind::kLoad && graph_.depends_on(id, variables.back()))
      most = std::min(most, kWidestAccessBytes / byte_size(graph_[id].dtype));
  }
  const int64_t count = std::gcd(known_factor(graph_.extent(variables.back())), most);
  if (count > 1) vectors_[variables.back()] = count;
}

int64_t VectorWriter::width(ScalarId id) const {
  for (const auto& [variable, count] : vectors_) {
    if (graph_.depends_on(id, variable)) return count;
  }
  return 1;
}

std::string VectorWriter::trip_subscript(ScalarId id) const {
  return held_.contains(id) ? "[trip]" : "";
}

std::string VectorWriter::each(int64_t count) {
  return count > 1 ? strf("EACH(l, {}) ", count) : "";
}

std::vector<ScalarId> VectorWriter::missing(const std::vector<ScalarId>& roots) const {
  return graph_.needed_by(roots, [&](ScalarId id) { return defined_.contains(id); });
}

void VectorWriter::declare(ScalarId id, int64_t trips) {
  out_.line("{} v{}{}{};", text_.type(id), id, trips ? strf("[{}]", trips) : "",
            width(id) > 1 ? strf("[{}]", width(id)) : "");
}

void VectorWriter::assign(ScalarId id, const std::string& expression) {
  if (width(id) == 1 && !held_.contains(id)) {
    out_.line("{} v{} = {};", text_.type(id), id, expression);
  } else {
    if (!held_.contains(id)) declare(id);
    out_.line("{}{} = {};", each(width(id)), text_.name(id), expression);
  }
  defined_.insert(id);
}

void VectorWriter::define(ScalarId id) {
  const Scalar& scalar = graph_[id];
  const auto argument = static_cast<int>(scalar.integer);
  const int64_t aligned =
      scalar.kind == Scalar::Kind::kLoad ? alignment(scalar.index, argument) : 0;
  if (aligned == 0) return assign(id, text_.expression(id));
  load(id, aligned, is_streamed(argument), first_address(scalar.index, argument));
}

void VectorWriter::load(ScalarId id, int64_t aligned, bool is_streamed,
                        const std::string& address) {
  if (!held_.contains(id)) declare(id);
  out_.line("load<{}, {}>(v{}{}, {});", aligned, is_streamed, id, trip_subscript(id), address);
  defined_.insert(id);
}

void VectorWriter::store(const std::vector<Store>& stores) {
  for (const Store& store : stores) {
    int64_t count = 1;
    for (const auto& term : store.index.terms) count = std::max(count, width(term.first));
    if (const int64_t aligned = alignment(store.index, store.argument); aligned > 1) {
      out_.open("");
      out_.line("{} values[{}];", text_.type(store.value), count);
      out_.line("{}values[l] = {};", each(count), text_.name(store.value));
      out_.line("store<{}, {}>({}, values);", aligned, is_streamed(store.argument),
                first_address(store.index, store.argument));
      out_.close();
    } else {
      out_.line("{}{}", each(count), text_.store(store));
    }
  }
}

// How many of a vector's elements one access can move: 0 unless they are neighbours in memory.
int64_t VectorWriter::alignment(const Index& index, int argument) const {
  const Address& address = graph_.arguments()[argument].address;
  const DType dtype = graph_.arguments()[argument].dtype;
  int64_t count = 0;
  int64_t aligned = std::gcd(known_factor(index.constant),
                             std::min(kMaxVector, kWidestAccessBytes / byte_size(dtype)));
  for (const auto& [scalar, coefficient] : index.terms) {
    if (width(scalar) == 1) {
      aligned = std::gcd(aligned, known_factor(coefficient));
    } else if (vectors_.contains(scalar) && coefficient == 1) {
      count = width(scalar);
    } else {
      return 0;
    }
  }
  for (const Dim& bytes : address.loop_strides)
    aligned = std::gcd(aligned, known_factor(bytes) / byte_size(dtype));
  return count ? std::gcd(std::gcd(aligned, known_factor(address.offset) / byte_size(dtype)), count)
               : 0;
}

// A loop touches each slice of a sequence once, so those should not push its weights out of L2.
bool VectorWriter::is_streamed(int argument) const {
  const Address& address = graph_.arguments()[argument].address;
  return !address.loop_strides.empty() || history_.passing.contains(address.buffer);
}

std::string VectorWriter::first_address(const Index& index, int argument) const {
  const ScalarText first(graph_, [this](ScalarId id) { return width(id) > 1 ? "[0]" : ""; });
  return strf("a{} + ({})", argument, first.index(index));
}

}  // namespace lmc::cuda
