// Makes a closure of host.h from a C++ function, and lists the closures that run when a library loads.
#pragma once
#include <cxxabi.h>
#include <jitcu/lean/parts/tensor.h>

#include <typeinfo>

extern "C" {
__attribute__((weak, visibility("default"))) jitcu_entries jitcu_entries_2 = {sizeof(jitcu_entries), nullptr, nullptr};
}

namespace jitcu_lean {

template <class T> struct Caster<T, std::enable_if_t<is_string<T>>> {
  static constexpr jitcu_pattern pattern{JITCU_IS_TEXT, 0, nullptr};
  static T read(const jitcu_value& value) { return T(static_cast<const char*>(value.pointer_), value.count_); }
  static Value write(const T& text, Arena&) { return text; }
};

template <> struct Caster<c10::IntArrayRef> {
  static constexpr jitcu_pattern pattern{JITCU_IS_INTS, 0, nullptr};
  static c10::IntArrayRef read(const jitcu_value& value) {
    return {static_cast<const int64_t*>(value.pointer_), static_cast<size_t>(value.count_)};
  }
  static Value write(const c10::IntArrayRef& items, Arena&) { return items; }
};

template <class T> struct Caster<c10::ArrayRef<T>> : Caster<std::vector<T>> {};

template <class T> struct Caster<c10::List<T>> : Caster<std::vector<T>> {
  static c10::List<T> read(const jitcu_value& value) { return c10::List<T>(Caster<std::vector<T>>::read(value)); }
};

template <class T> struct Caster<std::optional<T>> : NestedPattern<JITCU_IS_OPTIONAL, T> {
  static std::optional<T> read(const jitcu_value& value) {
    static_assert(std::is_same_v<decltype(Caster<T>::read(value)), T>, "it would outlive its items");
    return value.tag_ == JITCU_IS_NONE ? std::optional<T>() : Caster<T>::read(value);
  }
  static Value write(const std::optional<T>& given, Arena& arena) {
    return given ? Caster<T>::write(*given, arena) : Value(std::nullopt);
  }
};

template <> struct Caster<const char*> {
  static constexpr jitcu_pattern text{JITCU_IS_TEXT, 0, nullptr};
  static constexpr const jitcu_pattern* parts[] = {&text};
  static constexpr jitcu_pattern pattern{JITCU_IS_OPTIONAL, 1, parts};
  static const char* read(const jitcu_value& value) { return static_cast<const char*>(value.pointer_); }
  static Value write(const char* given, Arena&) { return given ? Value(given) : Value(std::nullopt); }
};

// The standard class that an exception derives from, by its mangled name. <stdexcept> is slow to include.
inline const char* standard_base(const std::type_info* type) {
  while (::strncmp(type->name(), "St", 2)) {
    const auto* derived = dynamic_cast<const abi::__si_class_type_info*>(type);
    if (!derived) break;
    type = derived->__base_type;
  }
  return type->name();
}

// Call it in a catch block. pybind11 tells standard exceptions apart, and torch's own wrappers do not.
inline void raise_current(jitcu_frame* frame, bool as_pybind) {
  if constexpr (is_emulated) {  // after a kernel's fault, the source's exception only repeats an error code
    const bool is_kernels = has_kernel_failed();
    const char* message = end_launches();
    if (is_kernels) return jitcu_host_2.raise_(frame, "KernelError", message, nullptr);
  }
  try {
    throw;
  } catch (const c10::Error& error) {
    jitcu_host_2.raise_(frame, error.kind, error.what(), error.cause.handle);
  } catch (const std::exception& error) {
    jitcu_host_2.raise_(frame, as_pybind ? standard_base(&typeid(error)) : "Error", error.what(), nullptr);
  } catch (abi::__forced_unwind&) {  // Python is ending this thread
    throw;
  } catch (...) {
    jitcu_host_2.raise_(frame, "Error", "Caught an unknown exception!", nullptr);
  }
}

// Hands a converted argument to a parameter of type P, which may be a mutable reference.
template <class P, class T> std::conditional_t<std::is_lvalue_reference_v<P>, T&, T&&> pass(T&& converted) {
  return static_cast<std::conditional_t<std::is_lvalue_reference_v<P>, T&, T&&>>(converted);
}

inline void check_launches() {
  if (const char* message = end_launches()) throw c10::Error("KernelError", text_of(message));
}

template <class Result> void finish(jitcu_frame* frame, const Result& result) {
  if constexpr (is_emulated) check_launches();
  Arena arena;
  const Value value = Caster<std::decay_t<const Result>>::write(result, arena);
  jitcu_host_2.return_(frame, &value);
}

template <class F, class Result, class Places, class... Parameters> struct Closure;
template <class F, class Result, size_t... Place, class... Parameters>
struct Closure<F, Result, std::index_sequence<Place...>, Parameters...> : jitcu_closure {
  Closure(F function, bool as_pybind)
      : jitcu_closure{sizeof(jitcu_closure),
                      &NestedPattern<JITCU_IS_TUPLE, Parameters...>::pattern,
                      &Caster<std::decay_t<Result>>::pattern,
                      run,
                      destroy,
                      nullptr},
        function(static_cast<F&&>(function)),
        as_pybind(as_pybind) {}

  static void run(jitcu_closure* base, [[maybe_unused]] const jitcu_value* values, jitcu_frame* frame) {
    auto* self = static_cast<Closure*>(base);
    if constexpr (is_emulated) begin_launches();
    try {
      if constexpr (std::is_void_v<Result>) {
        self->function(pass<Parameters>(Caster<std::decay_t<Parameters>>::read(values[Place]))...);
        if constexpr (is_emulated) check_launches();
        const Value none = std::nullopt;
        jitcu_host_2.return_(frame, &none);
      } else {  // in one expression, since the result may refer to an argument
        finish(frame, self->function(pass<Parameters>(Caster<std::decay_t<Parameters>>::read(values[Place]))...));
      }
    } catch (...) {
      raise_current(frame, self->as_pybind);
    }
  }

  static void destroy(jitcu_closure* base) { delete static_cast<Closure*>(base); }

  F function;
  bool as_pybind;
};

// clang-format off
template <class F, class R, class... P> Closure<F, R, std::index_sequence_for<P...>, P...> closure_for(R (*)(P...));
template <class F, class R, class C, class... P> Closure<F, R, std::index_sequence_for<P...>, P...> closure_for(R (C::*)(P...));
template <class F, class R, class C, class... P> Closure<F, R, std::index_sequence_for<P...>, P...> closure_for(R (C::*)(P...) const);
// clang-format on

// Whoever gets the result as a Value owns it.
template <class F> jitcu_closure* make_closure(F function, bool as_pybind = false) {
  if constexpr (std::is_pointer_v<F>) return new decltype(closure_for<F>(function))(function, as_pybind);
  else return new decltype(closure_for<F>(&F::operator()))(static_cast<F&&>(function), as_pybind);
}

// Global initializers add these. Python runs each, with the object that collects its definitions.
struct Entry {
#ifdef JITCU_LEAN_ONLY_KERNELS  // for load_kernels, which runs no host code
  template <class F> explicit Entry(F, bool = false) {}
#else
  template <class F> explicit Entry(F define, bool as_pybind = false) {
    jitcu_closure* closure = make_closure(define, as_pybind);
    closure->destroy_ = nullptr;
    (jitcu_entries_2.last_ ? jitcu_entries_2.last_->next_ : jitcu_entries_2.first_) = closure;
    jitcu_entries_2.last_ = closure;
  }
#endif
};

}  // namespace jitcu_lean
