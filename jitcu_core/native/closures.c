// Calls of a library's closures: the functions, kernels and autograd nodes of a torch extension.
#include <jitcu/detail/host.h>

#include "dispatcher.h"

typedef struct {
  PyObject_HEAD
  jitcu_closure* closure;
  char is_exclusive;  // it runs under the lock that stands in for the GIL
  char keeps_gil;  // and under the GIL too, which saves time if it starts no thread
} Closure;

static PyTypeObject ClosureType;

static PyObject* wrap_closure(jitcu_closure* closure) {
  Closure* self = PyObject_New(Closure, &ClosureType);
  if (self) self->closure = closure, self->is_exclusive = self->keeps_gil = false;
  return (PyObject*)self;
}

static void closure_dealloc(Closure* self) {
  PyObject *type, *error, *traceback;  // its destructors may call back
  PyErr_Fetch(&type, &error, &traceback);
  jitcu_frame* outer = running_frame;
  running_frame = NULL;
  if (self->closure->destroy_) self->closure->destroy_(self->closure);
  running_frame = outer;
  PyErr_Restore(type, error, traceback);
  PyObject_Free(self);
}

// Returns NotImplemented if the arguments do not fit. Those whose bit is set in `exact` must fit exactly.
static PyObject* run_closure(Closure* self, PyObject* const* args, Py_ssize_t count, Leniency leniency,
                             uint64_t exact) {
  const jitcu_pattern* parameters = self->closure->parameters_;
  if (UNLIKELY(count != parameters->count_)) Py_RETURN_NOTIMPLEMENTED;
  next_epoch();  // Python may have changed a tensor that the library has kept
  jitcu_value values[count + 1];
  Py_ssize_t done = 0;
  int status = MATCHED;
  for (; done < count; ++done) {
    const Leniency own = done < 64 && exact >> done & 1 ? EXACT : leniency;
    if ((status = to_value(parameters->parts_[done], args[done], own, values + done)) != MATCHED) break;
  }
  jitcu_frame frame = {.result = status == NO_MATCH ? Py_NewRef(Py_NotImplemented) : NULL};
  if (LIKELY(status == MATCHED)) {
    jitcu_frame* outer = running_frame;
    enter(&frame, self->is_exclusive, self->keeps_gil);
    self->closure->run_(self->closure, values, &frame);
    running_frame = outer;
  }
  while (done) free_value(values + --done);
  return frame.result;
}

static PyObject* closure_attempt(Closure* self, PyObject* args) {
  PyObject* given;
  int leniency;
  unsigned long long exact;
  if (!PyArg_ParseTuple(args, "O!iK", &PyTuple_Type, &given, &leniency, &exact)) return NULL;
  return run_closure(self, PySequence_Fast_ITEMS(given), PyTuple_GET_SIZE(given), leniency, exact);
}

static PyObject* closure_patterns(Closure* self, void* unused) {
  return Py_BuildValue("NN", pattern_to_python(self->closure->parameters_), pattern_to_python(self->closure->result_));
}

static PyObject* closure_make_exclusive(Closure* self, PyObject* keeps_gil) {
  self->is_exclusive = true;
  self->keeps_gil = HAS_GIL && keeps_gil == Py_True;
  Py_RETURN_NONE;
}

static PyTypeObject ClosureType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "jitcu_core._native.Closure",
    .tp_basicsize = sizeof(Closure),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)closure_dealloc,
    .tp_methods = (PyMethodDef[]){{"attempt", (PyCFunction)closure_attempt, METH_VARARGS},
                                  {"make_exclusive", (PyCFunction)closure_make_exclusive, METH_O},
                                  {NULL}},
    .tp_getset = (PyGetSetDef[]){{"patterns", (getter)closure_patterns}, {NULL}},
};

// `general` is a callable tuple. Its first item is the closure that takes a plain positional call, or None.
static PyObject* call_overloads(PyObject* general, PyObject* const* args, Py_ssize_t count, PyObject* keywords) {
  PyObject* only = PyTuple_GET_ITEM(general, 0);
  if (LIKELY(!keywords && Py_TYPE(only) == &ClosureType)) {
    PyObject* result = run_closure((Closure*)only, args, count, CONVERTING, 0);
    if (LIKELY(result != Py_NotImplemented)) return result;
    Py_DECREF(result);
  }
  return PyObject_Vectorcall(general, args, count, keywords);
}

// A built-in function, as pybind11's are. Its definition is never freed, and neither is its library.
static PyObject* make_function(PyObject* module, PyObject* args) {
  const char *name, *doc;
  PyObject *general, *module_name;
  if (!PyArg_ParseTuple(args, "ssO!U", &name, &doc, &PyTuple_Type, &general, &module_name) ||
      !PyTuple_GetItem(general, 0))
    return NULL;
  PyMethodDef* definition = malloc(sizeof *definition);
  if (!definition) return PyErr_NoMemory();
  *definition = (PyMethodDef){strdup(name), (PyCFunction)call_overloads, METH_FASTCALL | METH_KEYWORDS, strdup(doc)};
  if (!definition->ml_name || !definition->ml_doc) return PyErr_NoMemory();
  return PyCFunction_NewEx(definition, general, module_name);
}

static PyObject* list_entries(PyObject* module, PyObject* address) {
  const jitcu_entries* entries = PyLong_AsVoidPtr(address);
  PyObject* list = PyErr_Occurred() ? NULL : PyList_New(0);
  for (jitcu_closure* closure = entries ? entries->first_ : NULL; list && closure; closure = closure->next_) {
    PyObject* item = wrap_closure(closure);
    if (!item || PyList_Append(list, item) < 0) Py_CLEAR(list);
    Py_XDECREF(item);
  }
  return list;
}
