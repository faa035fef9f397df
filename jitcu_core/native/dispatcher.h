// Types and functions shared by the dispatcher's files.
#pragma once
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <jitcu/detail/abi.h>
#include <jitcu/detail/arguments.h>
#include <jitcu/detail/array_reader.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "dlpack.h"
#include "tables.h"

#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)
#define COLD __attribute__((cold, noinline))
#define NOINLINE __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define RELAXED_LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)

// Caches that only the GIL protects are left out of a free-threaded build.
#ifdef Py_GIL_DISABLED
enum { HAS_GIL = 0 };
#else
enum { HAS_GIL = 1 };
#endif

typedef struct Param {
  int kind, traits, rank;
  unsigned size, align;  // of a scalar, a struct or an array's element type
  unsigned plain_below;  // for an integer, a bound under which an int needs no other check; else 0
  uint64_t dtypes;  // a bit per accepted dtype
  struct Param* item;  // what an optional, a list of integers or a vector type holds
  unsigned container_size;  // of such a container, if it may be given as its bytes; else 0
} Param;

// What read_torch_tensor is asked.
enum { TORCH_WRITTEN = WRITTEN, TORCH_CHECK_MODES = 2, TORCH_ASK_AUTOGRAD = 4 };

// How a callable's arguments may be named or left out.
typedef struct {
  PyObject* signature;
  PyObject* names;  // for each parameter an interned str, or None
  PyObject* values;  // for each parameter, what a launch passes if it is left out; a template has None
  const Param* params;
  PyTypeObject* default_type;  // an argument of this type counts as left out
  bool takes_stream;
  PyObject *stream_type, *stream_attribute;  // where a stream of that type has its handle; may be null
} Keywords;

// jc::Tensor and jc::TensorList.
typedef struct {
  void* data;
  int32_t ndim;
  int64_t *shape, *strides;
  int32_t dtype;
} Tensor;
typedef struct {
  Tensor* items;
  int64_t count;
} TensorList;

// How one Python type's arrays are read on one backend; array_routes.py explains the members.
typedef struct {
  PyTypeObject* type;
  int via, immutable;
  bool reads_tensors;  // it tries torch's fast path first
  bool reads_numpy;  // it tries NumPy's
  PyObject *vet, *read, *export, *mark_written, *get_stream;  // each may be null
  int (*native_stream)(int32_t device, void** out);
  jitcu_array_reader native_read;
  const DLExchange* exchange;
} Route;

// An array as a route has read it. shape and strides are borrowed.
typedef struct {
  void* data;
  const int64_t *shape, *strides;
  int ndim, dtype, device_type, device_id;
  bool read_only, needs_grad;
  bool of_records;  // its dtype reads uint8, and each element is one of the parameter's structs
  const Route* route;
  void* impl;  // the TensorImpl, if it was read directly
} Array;

// A backend, as calls see it.
typedef struct {
  PyObject_HEAD
  uint64_t device_types;  // a bit per DLPack device type
  PyObject *make_route, *routes, *switch_device, *can_access, *numpy_dtype;
  const Route* recent[2];  // never null; threads may race on these, and any route is whole
} Runtime;

typedef struct {
  PyObject_VAR_HEAD
  vectorcallfunc vectorcall;
  Runtime* runtime;
  PyObject* signature;  // a Signature; it writes the error messages
  const jitcu_table* table;
  jitcu_thunk thunk;
  jitcu_address address;
  bool strict, release_gil;
  bool is_guard;  // it only tries arguments for a template, and refuses them without an error
  Keywords keywords;
  Py_ssize_t first_default;
  bool allocates;  // its library includes alloc.h
  Param result, params[];
} Function;

typedef struct Held {
  struct Held* next;
  PyObject* object;
} Held;
typedef struct Written {
  struct Written* next;
  PyObject* object;
  const Route* route;
  void* impl;
} Written;

typedef struct NamedStream {
  struct NamedStream* next;
  Py_ssize_t index;
  void* handle;
} NamedStream;

// One call's state. Scratch memory is on the stack until a call needs more than it has.
typedef struct {
  jitcu_call call;
  const Function* function;
  Py_ssize_t index, item;  // the argument being converted, and its place in a list or -1
  char *free, *end;
  long long* array_bytes;  // as in jitcu_launch
  Held* held;
  Written* written;
  void* blocks;
  int device_type, device_id;  // the accelerator that the arrays are on; type 0 for none
  PyObject* stream;  // the stream= argument, whose handle is then in `call`; or null
  const Route* stream_route;
  NamedStream* named_streams;  // those that arrays name themselves
  int torch_flags;  // TORCH_CHECK_MODES, until a tensor has been read directly
  const Route* host_route;  // of the first array in host memory
  bool failed;
  char* message;
  _Alignas(16) char scratch[2048];
} Frame;

// frame.c
static void* grow_frame(Frame* frame, size_t size);
static int hold(Frame* frame, PyObject* owned);
static int refuse(Frame* frame, const char* reason, PyObject* object, const Array* array);
static int warn_once(Frame* frame, Py_ssize_t index, const char* reason);

INLINE void* take(Frame* frame, size_t size) {
  size = (size + 7) & ~(size_t)7;
  if (UNLIKELY(size > (size_t)(frame->end - frame->free))) return grow_frame(frame, size);
  frame->free += size;
  return frame->free - size;
}
