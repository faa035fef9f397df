// The launcher: a jitcu_launcher on the driver API. launcher.py loads the code, fills the structs
// below and words the errors, so this needs neither CUDA's headers nor its libraries to build.
#include <Python.h>
#include <jitcu/detail/launch.h>

#include "tiles/rules.h"

enum { MAX_DEVICES = 64, NOT_READY = -1, NOT_A_TILE_SHAPE = -2, BROKEN_RULE = -3, WIDE_TILE_GRID = -4 };
enum { INVALID_VALUE = 1 };
enum { ATTRIBUTE_COOPERATIVE = 2, ATTRIBUTE_CLUSTER = 4, ATTRIBUTE_PDL = 6 };

// CUlaunchAttribute and CUlaunchConfig.
typedef struct {
  int id;
  _Alignas(8) unsigned value[16];
} Attribute;
typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  void* stream;
  Attribute* attributes;
  unsigned count;
} Config;

typedef struct {
  int (*get_context)(void**);
  int (*get_device)(int*);
  int (*push_context)(void*);
  int (*pop_context)(void**);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, void**);
  int (*launch_with)(const Config*, void*, void**, void**);
} Driver;

// A kernel on one device. Another thread may be filling it in: function is stored last.
typedef struct {
  void* context;  // the primary one
  void* kernel;  // a CUkernel, which runs in any context
  void* function;  // the same in the primary context, which saves the driver a look-up
  long long shared_bytes;  // the dynamic shared memory that it may have so far
} Loaded;

typedef struct {
  const Driver* driver;
  Loaded on[MAX_DEVICES];
} Kernel;

static int start(const Driver* driver, void* function, const jitcu_launch* shape, jitcu_call* call) {
  const long long *grid = shape->grid_, *block = shape->block_, *cluster = shape->cluster_;
  // The driver checks the real limits, but could not see what a narrowing had cut off.
  for (int i = 0; i < 3; ++i)
    if ((grid[i] | block[i] | cluster[i]) >> 31) return INVALID_VALUE;
  if (!cluster[0] && !shape->cooperative_ && !shape->pdl_)
    return driver->launch(function, grid[0], grid[1], grid[2], block[0], block[1], block[2], shape->shared_bytes_,
                          call->stream_, call->args_, NULL);

  Attribute attributes[3];
  Config config = {
      {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shape->shared_bytes_, call->stream_, attributes, 0};
  if (cluster[0]) attributes[config.count++] = (Attribute){ATTRIBUTE_CLUSTER, {cluster[0], cluster[1], cluster[2]}};
  if (shape->cooperative_) attributes[config.count++] = (Attribute){ATTRIBUTE_COOPERATIVE, {1}};
  if (shape->pdl_) attributes[config.count++] = (Attribute){ATTRIBUTE_PDL, {1}};
  return driver->launch_with(&config, function, call->args_, NULL);
}

static int launch(void* state, const jitcu_launch* shape, jitcu_call* call) {
  const Kernel* kernel = state;
  const Driver* driver = kernel->driver;
  if (!driver) return NOT_READY;
  void* current;
  int status = driver->get_context(&current);
  if (!status && call->device_ < 0) {
    call->device_ = 0;  // as the runtime does on a thread that has not chosen one
    if (current) status = driver->get_device(&call->device_);
  }
  if (status) return status;
  if (call->device_ >= MAX_DEVICES) return NOT_READY;
  const Loaded loaded = kernel->on[call->device_];
  // Asked before the launch, since one that fails would spoil a graph capture.
  if (!loaded.function || !loaded.kernel || !loaded.context || shape->shared_bytes_ > loaded.shared_bytes)
    return NOT_READY;

  if (current == loaded.context) return start(driver, loaded.function, shape, call);
  // Another context on the same device, such as a green one, is the caller's choice.
  int device;
  if (current && !driver->get_device(&device) && device == call->device_)
    return start(driver, loaded.kernel, shape, call);
  if ((status = driver->push_context(loaded.context))) return status;
  status = start(driver, loaded.function, shape, call);
  driver->pop_context(&current);
  return status;
}

// A cuTile kernel: it assumes things of its arguments, and takes each word of an array by itself.
typedef struct {
  Kernel kernel;
  const jitcu_rule* rules;
  const long long (*slots)[2];  // for each of the cubin's parameters, an argument and a word of it
  int rule_count, slot_count;
} TileKernel;

static _Thread_local struct {
  int index;
  long long seen;
} broken;

static int launch_tile(void* state, const jitcu_launch* shape, jitcu_call* call) {
  TileKernel* tile = state;
  if ((shape->block_[0] | shape->block_[1] | shape->block_[2]) != 1 || shape->shared_bytes_ || shape->cluster_[0] ||
      shape->cooperative_)
    return NOT_A_TILE_SHAPE;
  // The driver would take it, and the kernel compute wrong block indices.
  if ((shape->grid_[0] | shape->grid_[1] | shape->grid_[2]) >> 24) return WIDE_TILE_GRID;
  long long seen;
  const int index = jitcu_broken_rule(tile->rules, tile->rule_count, call->args_, &seen);
  if (index >= 0) {
    broken.index = index;
    broken.seen = seen;
    return BROKEN_RULE;
  }
  // Little-endian, so a size that the kernel takes in 32 bits is the start of its 64.
  void *words[tile->slot_count + 1], **args = call->args_;
  for (int i = 0; i < tile->slot_count; ++i) words[i] = (long long*)args[tile->slots[i][0]] + tile->slots[i][1];
  call->args_ = words;
  const int status = launch(&tile->kernel, shape, call);
  call->args_ = args;
  return status;
}

static PyObject* broken_rule(PyObject* module, PyObject* unused) {
  return Py_BuildValue("iL", broken.index, broken.seen);
}

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "jitcu_cuda._launch", .m_size = -1,
                             .m_methods = (PyMethodDef[]){{"broken_rule", broken_rule, METH_NOARGS}, {NULL}}};

// Python takes these numbers from here, so that it has no copy of them.
#define EXPORT(name) PyModule_AddIntConstant(module, #name, name)

PyMODINIT_FUNC PyInit__launch(void) {
  const long address = (long)(jitcu_launcher){launch}, tile_address = (long)(jitcu_launcher){launch_tile};
  PyObject* module = PyModule_Create(&MODULE);
  if (module && (EXPORT(address) || EXPORT(tile_address) || EXPORT(MAX_DEVICES) || EXPORT(NOT_READY) ||
                 EXPORT(NOT_A_TILE_SHAPE) || EXPORT(BROKEN_RULE) || EXPORT(WIDE_TILE_GRID)))
    Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
  if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
