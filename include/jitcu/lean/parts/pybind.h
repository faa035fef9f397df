// The part of pybind11 that defines functions: PYBIND11_MODULE, m.def and what may follow a function there.
#pragma once
#include <jitcu/lean/parts/closures.h>

namespace jitcu_lean {

template <class T> Object to_object(const T& value) {
  Arena arena;
  if constexpr (std::is_convertible_v<T, std::nullopt_t> || std::is_null_pointer_v<T>)
    return call<Object>("same", {std::nullopt});
  else return call<Object>("same", {Caster<std::decay_t<const T>>::write(value, arena)});
}

template <class F> struct WithTorchErrors {
  F function;
};

template <bool Held> class ScopedLock {
 public:
  ScopedLock() : was_held_(jitcu_host_2.set_lock_(Held)) {}
  ScopedLock(const ScopedLock&) = delete;
  ~ScopedLock() { jitcu_host_2.set_lock_(was_held_); }

 private:
  int was_held_;
};

}  // namespace jitcu_lean

namespace pybind11 {

using gil_scoped_release = jitcu_lean::ScopedLock<false>;
using gil_scoped_acquire = jitcu_lean::ScopedLock<true>;
template <class Guard> struct call_guard;
template <> struct call_guard<gil_scoped_release> {};

inline std::nullopt_t none() { return std::nullopt; }

struct arg {
  explicit arg(const char* name) : name(name) {}
  template <class T> arg operator=(const T& value) const {
    arg with_default(*this);
    with_default.usual = jitcu_lean::to_object(value);
    return with_default;
  }
  arg(const arg&) = default;
  arg& noconvert(bool flag = true) { return is_exact = flag, *this; }

  const char* name;
  jitcu_lean::Object usual;
  bool is_exact = false;
};

inline namespace literals {
inline arg operator""_a(const char* name, size_t) { return arg(name); }
}  // namespace literals

template <class... Parameters> struct OverloadChoice {
  template <class Result> constexpr auto operator()(Result (*function)(Parameters...)) const { return function; }
};
template <class... Parameters> constexpr OverloadChoice<Parameters...> overload_cast{};

class module_ {
  using Object = jitcu_lean::Object;

  struct Attribute {
    template <class T> void operator=(const T& value) {
      jitcu_lean::call<void>("Definitions.set_attribute", {definitions, name, jitcu_lean::to_object(value)});
    }
    Object definitions;
    const char* name;
  };

 public:
  explicit module_(Object definitions) : definitions_(definitions) {}

  template <class F, class... Extras> module_& def(const char* name, F function, const Extras&... extras) {
    const Object overload =
        jitcu_lean::call<Object>("Definitions.add_overload", {definitions_, name, closure_of(function)});
    (describe(overload, extras), ...);
    return *this;
  }
  Attribute attr(const char* name) const { return {definitions_, name}; }
  Attribute doc() const { return attr("__doc__"); }

 private:
  template <class F> static jitcu_closure* closure_of(const F& function) {
    return jitcu_lean::make_closure(function, true);
  }
  template <class F> static jitcu_closure* closure_of(const jitcu_lean::WithTorchErrors<F>& wrapped) {
    return jitcu_lean::make_closure(wrapped.function);
  }

  static void describe(const Object& overload, const char* doc) {
    jitcu_lean::call<void>("Overload.set_doc", {overload, doc});
  }
  static void describe(const Object& overload, call_guard<gil_scoped_release>) {
    jitcu_lean::call<void>("Overload.release_gil", {overload});
  }
  static void describe(const Object& overload, const arg& given) {
    jitcu_lean::call<void>("Overload.add_parameter",
                           {overload, given.name, given.is_exact, given.usual.handle != nullptr, given.usual});
  }

  Object definitions_;
};

using module = module_;

}  // namespace pybind11

namespace py = pybind11;

namespace torch {
template <class F> jitcu_lean::WithTorchErrors<F> wrap_pybind_function(F function) { return {function}; }
}  // namespace torch

#define PYBIND11_MODULE(name, variable)                                                           \
  static void jitcu_define_module(::pybind11::module_&);                                          \
  static const ::jitcu_lean::Entry jitcu_module_entry(                                            \
      [](::jitcu_lean::Object definitions) {                                                      \
        ::jitcu_lean::call<void>("Definitions.begin_module", {definitions, C10_STRINGIZE(name)}); \
        ::pybind11::module_ module(definitions);                                                  \
        jitcu_define_module(module);                                                              \
      },                                                                                          \
      true);                                                                                      \
  void jitcu_define_module([[maybe_unused]] ::pybind11::module_& variable)
