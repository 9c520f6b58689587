// How the builder's types cross between C++ and Python.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "compiler/builder/builder.h"
#include "tools/python/bindings/bindings.h"
#include "tools/python/bindings/caller.h"
#include "tools/python/bindings/recording.h"

// A Module cannot be copied, though its members claim to be.
template <>
struct nanobind::detail::is_copy_constructible<lmc::Module> : std::false_type {};
template <>
struct nanobind::detail::is_copy_constructible<lmc::Builder> : std::false_type {};

namespace lmc::python {

using PyValue = Lent<Value>;
using PyValues = std::vector<PyValue>;
using PyEntry = Lent<EntryPoint*>;
using PyNumber = std::variant<int64_t, double>;
using PyOperand = std::variant<PyValue, int64_t, double>;
using PyDim = std::variant<int64_t, Dim>;
using PyShape = std::vector<PyDim>;

/// `Outer` is what Python gives for a T, and gets for one.
template <class T>
struct Crossing {
  using Outer = T;
  static T in(T thing) { return thing; }
  static T out(T thing) { return thing; }
};

template <class T>
using Outer = typename Crossing<std::remove_cvref_t<T>>::Outer;

template <class T>
decltype(auto) inward(const Outer<T>& thing) {
  return Crossing<std::remove_cvref_t<T>>::in(thing);
}

template <class T>
Outer<T> outward(const T& thing) {
  return Crossing<T>::out(thing);
}

template <>
struct Crossing<Value> {
  using Outer = PyValue;
  static Value in(const PyValue& value) { return value.get(); }
  static PyValue out(Value value) { return {value, Recording::of(value), "Value"}; }
};

template <>
struct Crossing<Number> {
  using Outer = PyNumber;
  static Number in(const PyNumber& number) {
    return std::visit([](auto each) { return Number(each); }, number);
  }
};

template <>
struct Crossing<Operand> {
  using Outer = PyOperand;
  static Operand in(const PyOperand& operand) {
    if (const auto* value = std::get_if<PyValue>(&operand)) return value->get();
    if (const auto* integer = std::get_if<int64_t>(&operand)) return *integer;
    return std::get<double>(operand);
  }
};

template <>
struct Crossing<Dim> {
  using Outer = PyDim;
  static Dim in(const PyDim& dim) {
    return std::visit([](const auto& extent) { return Dim(extent); }, dim);
  }
  static PyDim out(const Dim& dim) { return dim.is_static() ? PyDim(dim.extent()) : PyDim(dim); }
};

template <>
struct Crossing<DType> {
  using Outer = std::string;
  static DType in(const std::string& name) { return parse_dtype(name); }
  static std::string out(DType dtype) { return to_string(dtype); }
};

template <>
struct Crossing<EntryPoint> {
  using Outer = PyEntry;
  static EntryPoint& in(const PyEntry& entry) { return *entry.get(); }
};

template <class T>
struct Crossing<std::vector<T>> {
  using Outer = std::vector<python::Outer<T>>;
  static std::vector<T> in(const Outer& things) {
    std::vector<T> result;
    result.reserve(things.size());
    for (const auto& thing : things) result.push_back(inward<T>(thing));
    return result;
  }
  static Outer out(const std::vector<T>& things) {
    Outer result;
    for (const T& thing : things) result.push_back(outward(thing));
    return result;
  }
};

template <class T>
struct Crossing<std::optional<T>> {
  using Outer = std::optional<python::Outer<T>>;
  static std::optional<T> in(const Outer& thing) {
    return thing ? std::optional(inward<T>(*thing)) : std::nullopt;
  }
};

/// A function of the builder, as Python calls it.
template <class Result, class... Parameters>
auto crossing(Result (*function)(Parameters...)) {
  return [function](const Outer<Parameters>&... arguments) {
    const Origin origin = at_callers_line();
    if constexpr (std::is_void_v<Result>) {
      function(inward<Parameters>(arguments)...);
    } else {
      return outward(function(inward<Parameters>(arguments)...));
    }
  };
}

/// The same for a lambda that captures nothing.
template <class Lambda>
requires std::is_class_v<Lambda>
auto crossing(Lambda lambda) { return crossing(+lambda); }

}  // namespace lmc::python
