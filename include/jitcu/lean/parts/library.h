// TORCH_LIBRARY and its kin, which register operators with torch's dispatcher through torch.library.
#pragma once
#include <jitcu/lean/parts/closures.h>

namespace c10 {

// Only a key's name goes to torch. A kernel whose key starts with ! replaces any other for that key.
struct DispatchKey {
  const char* name;
  static const DispatchKey CPU, CUDA, Meta, Autograd, AutogradCPU, AutogradCUDA, CompositeExplicitAutograd,
      CompositeImplicitAutograd;
};
inline const DispatchKey DispatchKey::CPU{"CPU"}, DispatchKey::CUDA{jitcu_lean::is_emulated ? "!CPU" : "CUDA"},
    DispatchKey::Meta{"Meta"}, DispatchKey::Autograd{"Autograd"}, DispatchKey::AutogradCPU{"AutogradCPU"},
    DispatchKey::AutogradCUDA{jitcu_lean::is_emulated ? "!AutogradCPU" : "AutogradCUDA"},
    DispatchKey::CompositeExplicitAutograd{"CompositeExplicitAutograd"},
    DispatchKey::CompositeImplicitAutograd{"CompositeImplicitAutograd"};

}  // namespace c10

namespace torch {

class Library {
 public:
  Library(const jitcu_lean::Object& definitions, const char* kind, const char* space, const char* key)
      : operators_(jitcu_lean::call<jitcu_lean::Object>("Definitions.open_library", {definitions, kind, space, key})) {}

  Library& def(const char* schema) {
    jitcu_lean::call<void>("Operators.define", {operators_, schema});
    return *this;
  }
  template <class F> Library& def(const char* name_or_schema, F function) {
    jitcu_lean::call<void>("Operators.define", {operators_, name_or_schema, jitcu_lean::make_closure(function)});
    return *this;
  }
  template <class F> Library& impl(const char* name, F function) { return impl(name, DispatchKey{""}, function); }
  template <class F> Library& impl(const char* name, DispatchKey key, F function) {
    jitcu_lean::call<void>("Operators.implement", {operators_, name, key.name, jitcu_lean::make_closure(function)});
    return *this;
  }
  template <class F> Library& impl(const char* name, DeviceType type, F function) {
    TORCH_CHECK(type == kCPU || type == kCUDA || type == kMeta, "The lean headers have no dispatch key for ", type,
                ". Load with headers=\"torch\".");
    return impl(name,
                type == kCPU    ? DispatchKey::CPU
                : type == kCUDA ? DispatchKey::CUDA
                                : DispatchKey::Meta,
                function);
  }

 private:
  jitcu_lean::Object operators_;
};

struct RegisterOperators {
  RegisterOperators() = default;
  template <class F> RegisterOperators(const char* name_or_schema, F function) { op(name_or_schema, function); }

  template <class F> RegisterOperators& op(const char* name_or_schema, F function) {
    jitcu_lean::Entry([=](jitcu_lean::Object definitions) {
      Library(definitions, "FRAGMENT", name_or_schema, "").def(name_or_schema, function);
    });
    return *this;
  }
};

}  // namespace torch

#define TORCH_FN(function) function
#define JITCU_LEAN_LIBRARY(kind, space, key, variable, id)                                                  \
  static void C10_CONCATENATE(jitcu_define_, id)(::torch::Library&);                                        \
  static const ::jitcu_lean::Entry C10_CONCATENATE(jitcu_entry_, id)([](::jitcu_lean::Object definitions) { \
    ::torch::Library library(definitions, kind, space, key);                                                \
    C10_CONCATENATE(jitcu_define_, id)(library);                                                            \
  });                                                                                                       \
  void C10_CONCATENATE(jitcu_define_, id)([[maybe_unused]] ::torch::Library & variable)
#define TORCH_LIBRARY(space, variable) JITCU_LEAN_LIBRARY("DEF", C10_STRINGIZE(space), "", variable, __COUNTER__)
#define TORCH_LIBRARY_FRAGMENT(space, variable) \
  JITCU_LEAN_LIBRARY("FRAGMENT", C10_STRINGIZE(space), "", variable, __COUNTER__)
#define TORCH_LIBRARY_IMPL(space, key, variable) \
  JITCU_LEAN_LIBRARY("IMPL", C10_STRINGIZE(space), ::c10::DispatchKey::key.name, variable, __COUNTER__)
