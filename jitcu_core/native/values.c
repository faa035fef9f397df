// Converts between Python objects and the values of host.h, by pybind11's rules.
#include <jitcu/detail/host.h>

#include "dispatcher.h"

// EXACT and CONVERTING are pybind11's two passes. TRUSTED is for what torch itself hands over.
typedef enum { EXACT, CONVERTING, TRUSTED } Leniency;
enum { FAILED = -1, NO_MATCH = 0, MATCHED = 1 };

static PyObject* wrap_closure(jitcu_closure* closure);
static int to_value(const jitcu_pattern* pattern, PyObject* object, Leniency leniency, jitcu_value* out);
static int encoded_value(int tag, PyObject* object, jitcu_value* out);

static void free_value(jitcu_value* value) {
  switch (value->tag_) {
    case JITCU_IS_OBJECT:
    case JITCU_IS_TENSOR: drop_handle((jitcu_object*)value->pointer_); break;
    case JITCU_IS_LIST:
    case JITCU_IS_TUPLE:
      for (int64_t i = 0; i < value->count_; ++i) free_value((jitcu_value*)value->pointer_ + i);
      __attribute__((fallthrough));
    case JITCU_IS_TEXT:
    case JITCU_IS_INTS: free((void*)value->pointer_);
  }
  value->tag_ = JITCU_IS_NONE;
}

// A conversion that raises does not fit, unless it was interrupted.
static int no_match(void) {
  if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception)) return FAILED;
  PyErr_Clear();
  return NO_MATCH;
}

static bool is_numpy_bool(PyObject* object) {
  const char* name = Py_TYPE(object)->tp_name;
  return !strcmp(name, "numpy.bool") || !strcmp(name, "numpy.bool_");
}

static int bool_value(PyObject* object, Leniency leniency, jitcu_value* out) {
  if (!PyBool_Check(object) && !leniency && !is_numpy_bool(object)) return NO_MATCH;
  const PyNumberMethods* number = Py_TYPE(object)->tp_as_number;
  out->int_ = number && number->nb_bool ? number->nb_bool(object) : -1;
  return out->int_ < 0 ? no_match() : MATCHED;
}

static int integer_value(const jitcu_pattern* pattern, PyObject* object, Leniency leniency, jitcu_value* out) {
  PyObject* number = NULL;
  if (LIKELY(PyLong_Check(object))) {
    number = Py_NewRef(object);
  } else if (!PyFloat_Check(object)) {
    if (PyIndex_Check(object)) number = PyNumber_Index(object);
    if (!number && no_match() == FAILED) return FAILED;
    if (!number && leniency && PyNumber_Check(object)) number = PyNumber_Long(object);
  }
  if (!number) return no_match();
  const int spare = 64 - pattern->count_;
  const bool is_signed = pattern->tag_ == JITCU_IS_INT;
  const uint64_t bits = is_signed ? (uint64_t)PyLong_AsLongLong(number) : PyLong_AsUnsignedLongLong(number);
  Py_DECREF(number);
  if (bits == UINT64_MAX && PyErr_Occurred()) return no_match();
  out->int_ = (int64_t)bits;
  return bits == (is_signed ? (uint64_t)((int64_t)(bits << spare) >> spare) : bits << spare >> spare);
}

static int float_value(PyObject* object, Leniency leniency, jitcu_value* out) {
  if (!leniency && !PyFloat_Check(object))
    return PyLong_Check(object) ? encoded_value(JITCU_IS_FLOAT, object, out) : NO_MATCH;
  out->float_ = PyFloat_AsDouble(object);
  return out->float_ == -1 && PyErr_Occurred() ? no_match() : MATCHED;
}

static int text_value(PyObject* object, jitcu_value* out) {
  Py_ssize_t length = 0;
  char* text = NULL;
  if (PyUnicode_Check(object)) text = (char*)PyUnicode_AsUTF8AndSize(object, &length);
  else if (PyBytes_Check(object)) PyBytes_AsStringAndSize(object, &text, &length);
  else if (PyByteArray_Check(object)) text = PyByteArray_AS_STRING(object), length = PyByteArray_GET_SIZE(object);
  if (!text) return no_match();
  char* copy = calloc(length + 1, 1);
  if (!copy) return PyErr_NoMemory(), FAILED;
  out->pointer_ = memcpy(copy, text, length);
  out->count_ = length;
  return MATCHED;
}

// For the kinds that Python knows best. `encode` returns None for an object of another kind.
static int encoded_value(int tag, PyObject* object, jitcu_value* out) {
  PyObject* number = PyObject_CallFunction(python_host.encode, "iO", tag, object);
  if (!number) return FAILED;
  int status = MATCHED;
  if (number == Py_None) {
    status = NO_MATCH;
  } else if (PyLong_Check(number)) {
    int overflow;
    out->int_ = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (overflow) out->int_ = (int64_t)PyLong_AsUnsignedLongLong(number);
    if (tag == JITCU_IS_SCALAR) tag = PyBool_Check(number) ? JITCU_IS_BOOL : overflow ? JITCU_IS_UINT : JITCU_IS_INT;
    if (PyErr_Occurred()) status = no_match();
  } else {
    tag = PyComplex_Check(number) ? JITCU_IS_COMPLEX : JITCU_IS_FLOAT;
    out->float_ = PyComplex_RealAsDouble(number);
    out->imaginary_ = PyComplex_ImagAsDouble(number);
  }
  Py_DECREF(number);
  if (status == MATCHED) out->tag_ = tag;
  return status;
}

static bool can_fill(const jitcu_pattern* pattern, PyObject* object, Leniency leniency) {
  if (PyTuple_Check(object) || PyList_Check(object)) return true;
  if (pattern->tag_ == JITCU_IS_INTS) return false;
  if (pattern->tag_ == JITCU_IS_TUPLE) return PySequence_Check(object);
  if (PySequence_Check(object)) return !PyUnicode_Check(object) && !PyBytes_Check(object);
  if (!leniency) return false;
  static const char* const ITERATORS[] = {"dict_keys", "dict_values", "dict_items", "map", "zip"};
  for (size_t i = 0; i < Py_ARRAY_LENGTH(ITERATORS); ++i)
    if (!strcmp(Py_TYPE(object)->tp_name, ITERATORS[i])) return true;
  return PyGen_Check(object) || PyAnySet_Check(object);
}

static int sequence_value(const jitcu_pattern* pattern, PyObject* object, Leniency leniency, jitcu_value* out) {
  static const jitcu_pattern INT64 = {JITCU_IS_INT, 64, NULL};
  if (!can_fill(pattern, object, leniency)) return NO_MATCH;
  PyObject* items = PySequence_Tuple(object);
  if (!items) return FAILED;
  const Py_ssize_t count = PyTuple_GET_SIZE(items);
  const bool is_tuple = pattern->tag_ == JITCU_IS_TUPLE, is_packed = pattern->tag_ == JITCU_IS_INTS;
  void* memory = malloc((count + 1) * (is_packed ? sizeof(int64_t) : sizeof(jitcu_value)));
  *out = (jitcu_value){pattern->tag_, .pointer_ = memory, .count_ = 0};
  int status = !memory ? (PyErr_NoMemory(), FAILED) : is_tuple && count != pattern->count_ ? NO_MATCH : MATCHED;
  for (Py_ssize_t i = 0; i < count && status == MATCHED; ++i) {
    jitcu_value item;
    const jitcu_pattern* part = is_packed ? &INT64 : pattern->parts_[is_tuple ? i : 0];
    if ((status = to_value(part, PyTuple_GET_ITEM(items, i), leniency, &item)) != MATCHED) break;
    if (is_packed) ((int64_t*)memory)[out->count_++] = item.int_;
    else ((jitcu_value*)memory)[out->count_++] = item;
  }
  Py_DECREF(items);
  if (status != MATCHED) free_value(out);
  return status;
}

// `out` needs free_value only after a match.
static int to_value(const jitcu_pattern* pattern, PyObject* object, Leniency leniency, jitcu_value* out) {
  *out = (jitcu_value){.tag_ = pattern->tag_};
  switch (pattern->tag_) {
    case JITCU_IS_TENSOR:
      if (UNLIKELY(!PyObject_TypeCheck(object, python_host.tensor_type)))
        return object == Py_None && leniency == TRUSTED;
      return (out->pointer_ = tensor_handle(object)) ? MATCHED : FAILED;
    case JITCU_IS_OBJECT: return (out->pointer_ = new_handle(object)) ? MATCHED : FAILED;
    case JITCU_IS_NONE: return object == Py_None;
    case JITCU_IS_BOOL: return bool_value(object, leniency, out);
    case JITCU_IS_INT:
    case JITCU_IS_UINT: return integer_value(pattern, object, leniency, out);
    case JITCU_IS_FLOAT: return float_value(object, leniency, out);
    case JITCU_IS_TEXT: return text_value(object, out);
    case JITCU_IS_INTS:
    case JITCU_IS_LIST:
    case JITCU_IS_TUPLE: return sequence_value(pattern, object, leniency, out);
    case JITCU_IS_OPTIONAL:
      out->tag_ = JITCU_IS_NONE;
      return object == Py_None ? MATCHED : to_value(pattern->parts_[0], object, leniency, out);
    case JITCU_IS_DTYPE:
    case JITCU_IS_LAYOUT:
    case JITCU_IS_MEMORY_FORMAT:
      if (leniency == TRUSTED && PyLong_Check(object))  // torch.ops returns these as their numbers
        return (out->int_ = PyLong_AsLongLong(object)) == -1 && PyErr_Occurred() ? FAILED : MATCHED;
      __attribute__((fallthrough));
    default: return encoded_value(pattern->tag_, object, out);
  }
}

// Sets *may_override if it meets a subclass of Tensor, which may have a __torch_function__.
static PyObject* to_python(const jitcu_value* value, bool* may_override) {
  switch (value->tag_) {
    case JITCU_IS_TENSOR:
    case JITCU_IS_OBJECT: {
      if (!value->pointer_) Py_RETURN_NONE;
      PyObject* object = ((const jitcu_object*)value->pointer_)->identity_;
      *may_override |= value->tag_ == JITCU_IS_TENSOR && Py_TYPE(object) != python_host.tensor_type &&
                       Py_TYPE(object) != python_host.parameter_type;
      return Py_NewRef(object);
    }
    case JITCU_IS_NONE: Py_RETURN_NONE;
    case JITCU_IS_BOOL: return PyBool_FromLong(value->int_);
    case JITCU_IS_INT: return PyLong_FromLongLong(value->int_);
    case JITCU_IS_UINT: return PyLong_FromUnsignedLongLong(value->int_);
    case JITCU_IS_FLOAT: return PyFloat_FromDouble(value->float_);
    case JITCU_IS_COMPLEX: return PyComplex_FromDoubles(value->float_, value->imaginary_);
    case JITCU_IS_TEXT: return PyUnicode_DecodeUTF8(value->pointer_, value->count_, NULL);
    case JITCU_IS_CLOSURE: return wrap_closure((jitcu_closure*)value->pointer_);
    case JITCU_IS_INTS:
    case JITCU_IS_FLOATS:
    case JITCU_IS_TENSORS:
    case JITCU_IS_LIST:
    case JITCU_IS_TUPLE: break;
    default: return PyObject_CallFunction(python_host.decode, "LL", (long long)value->tag_, (long long)value->int_);
  }
  const bool is_tuple = value->tag_ == JITCU_IS_TUPLE || value->tag_ == JITCU_IS_INTS;
  const int packed = value->tag_ == JITCU_IS_INTS      ? JITCU_IS_INT
                     : value->tag_ == JITCU_IS_FLOATS  ? JITCU_IS_FLOAT
                     : value->tag_ == JITCU_IS_TENSORS ? JITCU_IS_TENSOR
                                                       : JITCU_IS_NONE;
  PyObject* items = is_tuple ? PyTuple_New(value->count_) : PyList_New(value->count_);
  for (int64_t i = 0; items && i < value->count_; ++i) {
    jitcu_value part = {.tag_ = packed};
    if (packed) memcpy(&part.int_, (const int64_t*)value->pointer_ + i, sizeof part.int_);
    else part = ((const jitcu_value*)value->pointer_)[i];
    PyObject* item = to_python(&part, may_override);
    if (item) PySequence_Fast_ITEMS(items)[i] = item;
    else Py_CLEAR(items);
  }
  return items;
}

// Returns (tag, parts), from which Python writes signatures and schemas.
static PyObject* pattern_to_python(const jitcu_pattern* pattern) {
  PyObject* parts = PyTuple_New(pattern->parts_ ? pattern->count_ : 0);
  for (Py_ssize_t i = 0; parts && i < PyTuple_GET_SIZE(parts); ++i) {
    PyObject* part = pattern_to_python(pattern->parts_[i]);
    if (part) PyTuple_SET_ITEM(parts, i, part);
    else Py_CLEAR(parts);
  }
  return Py_BuildValue("iN", pattern->tag_, parts);
}
