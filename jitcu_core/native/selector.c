// A callable that hands each call to the one kept for arguments of its kind. Autotuning builds on it.
#include "dispatcher.h"

// Which sizes of an argument count, and how; see Rule in jitcu/_tuning/sizes.py. Without one, all do.
typedef struct {
  uint64_t exact, rounded, rounded_from_end, read, read_from_end;
  bool is_coarse;
  PyObject* object;
} Rule;

enum { READY_RULES = 16 };

typedef struct {
  PyObject_HEAD
  vectorcallfunc vectorcall;
  PyObject* table;  // from a fingerprint to a callable
  PyObject* rules;  // null, or a dict from an argument's position, its name, "*" or "**" to its Rule
  PyTypeObject *torch_type, *numpy_type;  // borrowed, since their modules never unload
  Rule by_position[READY_RULES];  // the first ones, read from `rules` at the first call
  bool are_rules_ready;
} Selector;

// Words for what can be read here, and objects for the rest.
typedef struct {
  int64_t words[256];
  int count;
  PyObject* objects;  // a list, or null
} Fingerprint;

enum { MARK_OBJECT, MARK_INT, MARK_FLOAT, MARK_TORCH, MARK_NUMPY, MARK_SEQUENCE };

INLINE bool has_room(const Fingerprint* print, Py_ssize_t words) {
  return print->count + words <= (Py_ssize_t)(sizeof print->words / sizeof *print->words);
}

INLINE int64_t counted_size(const Rule* rule, int64_t size, int dim, int ndim) {
  if ((rule->rounded >> dim | rule->rounded_from_end >> (ndim - 1 - dim)) & 1) {
    const uint64_t magnitude = size < 0 ? -(uint64_t)size : (uint64_t)size;
    const int64_t bucket = magnitude < 2 ? (int64_t)magnitude : 65 - __builtin_clzll(magnitude - 1);
    return size < 0 ? -bucket : bucket;
  }
  return rule->exact >> dim & 1 ? size : 0;
}

// A number for each answer of order_of in sizes.py. `unit` is the stride of adjacent elements.
INLINE int64_t order_of(int ndim, const int64_t* shape, const int64_t* strides, int64_t unit) {
  uint64_t expected = unit;
  bool is_contiguous = true;
  int adjacent = -1;
  for (int dim = ndim - 1; dim >= 0; --dim) {
    if (shape[dim] > 1) {
      is_contiguous &= (uint64_t)strides[dim] == expected;
      if (adjacent < 0 && strides[dim] == unit) adjacent = dim;
    }
    expected *= shape[dim];
  }
  return is_contiguous || !expected ? 0 : 2 + adjacent;
}

INLINE bool is_read(const Rule* rule, int dim, int ndim) {
  return (rule->read >> dim | rule->read_from_end >> (ndim - 1 - dim)) & 1;
}

// A number for each answer of Rule.alignment_of in sizes.py.
INLINE int64_t alignment_of(const Rule* rule, int64_t size, int64_t stride) {
  const int of_size = rule->is_coarse ? !(size % 16) : __builtin_ffsll(size);
  const int of_stride = __builtin_ffsll(rule->is_coarse ? stride | 16 : stride);
  return (size == 1) | (stride == 1) << 1 | of_size << 8 | of_stride << 16;
}

INLINE bool add_array(Fingerprint* print, const Rule* rule, int64_t mark, int64_t kind, int ndim, const int64_t* shape,
                      const int64_t* strides, int64_t unit) {
  if (!has_room(print, 3 + 2 * ndim) || (rule && (!unit || ndim > 64))) return false;
  int64_t* out = print->words + print->count;
  *out++ = mark | (int64_t)ndim << 8;
  *out++ = kind;
  if (rule) {
    *out++ = order_of(ndim, shape, strides, unit);
    for (int dim = 0; dim < ndim; ++dim) {
      *out++ = counted_size(rule, shape[dim], dim, ndim);
      if (is_read(rule, dim, ndim)) *out++ = alignment_of(rule, shape[dim], strides[dim] / unit);
    }
  } else {
    for (int dim = 0; dim < ndim; ++dim) {
      *out++ = shape[dim];
      *out++ = strides[dim];
    }
  }
  print->count = out - print->words;
  return true;
}

INLINE bool add_torch_tensor(Fingerprint* print, const Rule* rule, const TorchTensor* t) {
  const int64_t kind = t->scalar_type | t->device_type << 8 | (int64_t)t->device_id << 16;
  return add_array(print, rule, MARK_TORCH, kind, t->ndim, t->shape, t->strides, 1);
}

INLINE bool add_numpy_array(Fingerprint* print, const Rule* rule, const NumpyArray* array) {
  static const char ITEMSIZES[24] = {1, 1, 1, 2, 2, 4, 4, 8, 8, 8, 8, 4, 8, 0, 8, 16, [23] = 2};  // by NumPy's number
  const NumpyDtype* dtype = array->dtype;
  // The other kinds, such as records, have more to them than a number.
  return memchr("biufc", dtype->kind, 5) &&
         add_array(print, rule, MARK_NUMPY, dtype->byteorder | (int64_t)dtype->number << 8, array->ndim, array->shape,
                   array->strides, (unsigned)dtype->number < sizeof ITEMSIZES ? ITEMSIZES[dtype->number] : 0);
}

static int add_object(Fingerprint* print, PyObject* object) {
  if (has_room(print, 1)) print->words[print->count++] = MARK_OBJECT;
  if (!print->objects && !(print->objects = PyList_New(0))) return -1;
  return PyList_Append(print->objects, object);
}

static int add_argument(Selector* selector, Fingerprint* print, const Rule* rule, PyObject* object, bool nested) {
  PyTypeObject* type = Py_TYPE(object);
  if (PyType_IsSubtype(type, selector->torch_type)) {
    TorchTensor t;
    if (read_torch_tensor(object, 0, &t) && add_torch_tensor(print, rule, &t)) return 0;
  } else if (type == selector->numpy_type) {
    if (add_numpy_array(print, rule, (NumpyArray*)object)) return 0;
  } else if (type == &PyLong_Type && has_room(print, 2)) {
    int overflow;
    const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
    const bool is_aligned = rule && is_read(rule, 0, 1) && !rule->is_coarse;
    print->words[print->count] = MARK_INT | (is_aligned ? alignment_of(rule, value, 1) << 8 : 0);
    print->words[print->count + 1] = rule ? counted_size(rule, value, 0, 1) : value;
    if (!overflow) return print->count += 2, 0;
  } else if (type == &PyFloat_Type && has_room(print, 1)) {
    return print->words[print->count++] = MARK_FLOAT, 0;
  } else if (object == Py_None || type == &PyBool_Type || type == &PyUnicode_Type) {
    return add_object(print, object);
  } else if ((type == &PyTuple_Type || type == &PyList_Type) && !nested && has_room(print, 1)) {
    PyObject* items = PySequence_Tuple(object);
    if (!items) return -1;
    print->words[print->count++] = MARK_SEQUENCE | (int64_t)PyTuple_GET_SIZE(items) << 8;
    int status = 0;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(items) && !status; ++i)
      status = add_argument(selector, print, rule, PyTuple_GET_ITEM(items, i), true);
    Py_DECREF(items);
    return status;
  }
  PyObject* described =
      PyObject_CallMethod((PyObject*)selector, "_describe", rule ? "(OO)" : "(O)", object, rule ? rule->object : NULL);
  const int status = described ? add_object(print, described) : -1;
  Py_XDECREF(described);
  return status;
}

// The rules do not change after the first call, so one can be borrowed. Where all sizes count, `object` is null.
static int find_rule(Selector* selector, PyObject* place, const char* otherwise, Rule* rule) {
  PyObject* found = PyDict_GetItemWithError(selector->rules, place);
  if (UNLIKELY(!found) && PyErr_Occurred()) return -1;
  if (UNLIKELY(!found)) found = PyDict_GetItemString(selector->rules, otherwise);
  if (UNLIKELY(!found || !PyTuple_Check(found) || PyTuple_GET_SIZE(found) != 6)) return rule->object = NULL, 0;
  uint64_t masks[5];
  for (int i = 0; i < 5; ++i) masks[i] = PyLong_AsUnsignedLongMask(PyTuple_GET_ITEM(found, i));
  const bool is_exact = masks[0] == UINT64_MAX && !masks[1] && !masks[2],
             is_coarse = PyTuple_GET_ITEM(found, 5) == Py_True;
  *rule = (Rule){masks[0], masks[1], masks[2], masks[3], masks[4], is_coarse, is_exact ? NULL : found};
  return 0;
}

static int find_rule_at(Selector* selector, Py_ssize_t index, Rule* rule) {
  PyObject* position = PyLong_FromSsize_t(index);
  const int status = position ? find_rule(selector, position, "*", rule) : -1;
  Py_XDECREF(position);
  return status;
}

static NOINLINE int add_all_by_rules(Selector* selector, Fingerprint* print, PyObject* const* args, Py_ssize_t count,
                                     PyObject* names) {
  if (UNLIKELY(!__atomic_load_n(&selector->are_rules_ready, __ATOMIC_ACQUIRE))) {
    for (int i = 0; i < READY_RULES; ++i)  // threads that race here write the same values
      if (find_rule_at(selector, i, &selector->by_position[i]) < 0) return -1;
    __atomic_store_n(&selector->are_rules_ready, true, __ATOMIC_RELEASE);
  }
  for (Py_ssize_t i = 0; i < count + (names ? PyTuple_GET_SIZE(names) : 0); ++i) {
    Rule found, *rule = &found;
    int status = 0;
    if (i >= count) status = find_rule(selector, PyTuple_GET_ITEM(names, i - count), "**", rule);
    else if (i >= READY_RULES) status = find_rule_at(selector, i, rule);
    else rule = &selector->by_position[i];
    if (status || add_argument(selector, print, rule->object ? rule : NULL, args[i], false)) return -1;
  }
  return 0;
}

static PyObject* fingerprint(Selector* selector, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  Fingerprint print;
  print.count = 0;
  print.objects = NULL;
  int status = names ? add_object(&print, names) : 0;
  if (selector->rules && PyDict_GET_SIZE(selector->rules)) {
    if (!status) status = add_all_by_rules(selector, &print, args, count, names);
  } else {
    count += names ? PyTuple_GET_SIZE(names) : 0;
    for (Py_ssize_t i = 0; i < count && !status; ++i) status = add_argument(selector, &print, NULL, args[i], false);
  }
  PyObject* key = status ? NULL : PyBytes_FromStringAndSize((char*)print.words, 8 * print.count);
  if (key && print.objects) Py_SETREF(key, PyList_Append(print.objects, key) ? NULL : PyList_AsTuple(print.objects));
  Py_XDECREF(print.objects);
  return key;
}

// A new reference, which stays valid if another thread removes the item.
INLINE PyObject* get_item(PyObject* table, PyObject* key) {
#if PY_VERSION_HEX >= 0x030D0000
  PyObject* value;
  PyDict_GetItemRef(table, key, &value);
  return value;
#else
  return Py_XNewRef(PyDict_GetItemWithError(table, key));
#endif
}

// choose(key, *args, **kwargs)
static COLD PyObject* choose_anew(PyObject* choose, PyObject* key, PyObject* const* args, Py_ssize_t count,
                                  PyObject* names) {
  PyObject* with_key = PyMethod_New(choose, key);
  PyObject* chosen = with_key ? PyObject_Vectorcall(with_key, args, count, names) : NULL;
  Py_XDECREF(with_key);
  return chosen;
}

static PyObject* call_selector(PyObject* self, PyObject* const* args, size_t flags, PyObject* names) {
  Selector* selector = (Selector*)self;
  const Py_ssize_t count = PyVectorcall_NARGS(flags);
  PyObject* key = fingerprint(selector, args, count, names);
  if (UNLIKELY(!key)) return NULL;
  PyObject* chosen = get_item(selector->table, key);
  if (UNLIKELY(!chosen) && !PyErr_Occurred()) {
    PyObject* choose = PyObject_GetAttrString(self, "_choose");
    chosen = choose ? choose_anew(choose, key, args, count, names) : NULL;
    Py_XDECREF(choose);
  }
  Py_DECREF(key);
  PyObject* result = chosen ? PyObject_Vectorcall(chosen, args, flags, names) : NULL;
  Py_XDECREF(chosen);
  return result;
}

// Whether it is a key by itself. An array, for one, would go by its address.
static bool is_plain(PyObject* key, bool nested) {
  if (!PyTuple_Check(key)) return PyLong_Check(key) || PyFloat_Check(key) || PyUnicode_Check(key);
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(key) && !nested; ++i)
    if (!is_plain(PyTuple_GET_ITEM(key, i), true)) return false;
  return !nested;
}

static PyObject* call_by_key(PyObject* parts, PyObject* const* args, Py_ssize_t count, PyObject* names) {
  PyObject* const* part = &PyTuple_GET_ITEM(parts, 0);  // as by_key takes them
  PyObject* key = PyObject_Vectorcall(part[0], args, count, names);
  if (key && !is_plain(key, false)) Py_SETREF(key, PyObject_CallOneArg(part[1], key));
  if (UNLIKELY(!key)) return NULL;
  PyObject* chosen = get_item(part[2], key);
  if (UNLIKELY(!chosen) && !PyErr_Occurred()) chosen = choose_anew(part[3], key, args, count, names);
  Py_DECREF(key);
  PyObject* result = chosen ? PyObject_Vectorcall(chosen, args, count, names) : NULL;
  Py_XDECREF(chosen);
  return result;
}

static PyObject* by_key(PyObject* module, PyObject* parts) {
  static PyMethodDef call = {"by_key", (PyCFunction)(void (*)(void))call_by_key, METH_FASTCALL | METH_KEYWORDS};
  PyObject* unused;
  if (!PyArg_ParseTuple(parts, "OOO!O", &unused, &unused, &PyDict_Type, &unused, &unused)) return NULL;
  return PyCFunction_New(&call, parts);
}

static PyObject* selector_new(PyTypeObject* type, PyObject* args, PyObject* keywords) {
  PyObject *table, *rules = NULL;
  PyTypeObject *torch_type, *numpy_type;
  if (!PyArg_ParseTuple(args, "O!O!O!|O!", &PyDict_Type, &table, &PyType_Type, &torch_type, &PyType_Type, &numpy_type,
                        &PyDict_Type, &rules))
    return NULL;
  Selector* selector = (Selector*)type->tp_alloc(type, 0);
  if (!selector) return NULL;
  selector->vectorcall = call_selector;
  selector->table = Py_NewRef(table);
  selector->rules = Py_XNewRef(rules);
  selector->torch_type = torch_type;
  selector->numpy_type = numpy_type;
  return (PyObject*)selector;
}

// The dict breaks any cycle, so the table is never null.
static int selector_traverse(Selector* selector, visitproc visit, void* arg) {
  Py_VISIT(selector->table);
  Py_VISIT(selector->rules);
  return 0;
}

static void selector_dealloc(Selector* selector) {
  PyObject_GC_UnTrack(selector);
  Py_XDECREF(selector->table);
  Py_XDECREF(selector->rules);
  Py_TYPE(selector)->tp_free(selector);
}

static PyTypeObject SelectorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "jitcu_core._native.Selector",
    .tp_basicsize = sizeof(Selector),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_HAVE_GC,
    .tp_vectorcall_offset = offsetof(Selector, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_new = selector_new,
    .tp_traverse = (traverseproc)selector_traverse,
    .tp_dealloc = (destructor)selector_dealloc,
    .tp_methods = (PyMethodDef[]){COPY_METHODS, {NULL}},
};
