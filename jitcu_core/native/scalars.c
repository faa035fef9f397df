// Converting numbers, strings and structs, in both directions.
#include <float.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dispatcher.h"

#if PY_VERSION_HEX < 0x030B0000
#define PyFloat_Pack2(value, out, little) _PyFloat_Pack2(value, (unsigned char*)(out), little)
#define PyFloat_Unpack2(in, little) _PyFloat_Unpack2((const unsigned char*)(in), little)
#endif
_Static_assert(PY_LITTLE_ENDIAN, "narrow integers are read from the low bytes of a 64-bit slot");

// Arrays convert to numbers too, but one in a scalar's place is a mistake, and on a device a sync.
static bool is_array_like(PyObject* object) {
  const PyMappingMethods* mapping = Py_TYPE(object)->tp_as_mapping;
  return mapping && mapping->mp_length;
}

static bool is_index(PyObject* object) {
  return PyLong_Check(object) || (PyIndex_Check(object) && !is_array_like(object));
}

static bool derives_from(PyObject* object, const char* type_name) {
  PyObject* bases = Py_TYPE(object)->tp_mro;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(bases); ++i)
    if (!strcmp(((PyTypeObject*)PyTuple_GET_ITEM(bases, i))->tp_name, type_name)) return true;
  return false;
}

// The original jitcu calls through ctypes, so its users may pass ctypes.c_int64(3) and the like.
static PyObject* without_ctypes(Frame* frame, const Param* param, PyObject* object) {
  if (!(param->traits & LENIENT) || strncmp(Py_TYPE(object)->tp_name, "c_", 2)) return object;
  PyObject* value = PyObject_GetAttrString(object, "value");
  if (hold(frame, value) == 0) return value;
  PyErr_Clear();
  return object;
}

// Only dtypes and scalar types reach the lookup, which keeps what it is given.
static int to_dtype(Frame* frame, PyObject* object, uint64_t* out) {
  if (!PyType_Check(object) && !derives_from(object, "torch.dtype") && !derives_from(object, "numpy.dtype"))
    return refuse(frame, "type", object, NULL);
  PyObject* code = PyObject_CallOneArg(frame->function->runtime->numpy_dtype, object);
  if (!code) return refuse(frame, "type", object, NULL);
  const long dtype = PyLong_AsLong(code);
  Py_DECREF(code);
  *out = dtype;
  return dtype >= 0 ? 0 : refuse(frame, "no_such_dtype", object, NULL);
}

static NOINLINE int to_wide_integer(Frame* frame, const Param* param, PyObject* object, uint64_t* out) {
  const bool lenient = param->traits & LENIENT;
  object = without_ctypes(frame, param, object);
  if (!(lenient ? PyIndex_Check(object) : is_index(object)))
    return param->traits & TAKES_DTYPE ? to_dtype(frame, object, out) : refuse(frame, "type", object, NULL);
  PyObject* number = PyNumber_Index(object);
  if (hold(frame, number) < 0) return refuse(frame, "type", object, NULL);

  const bool is_signed = param->kind == KIND_SIGNED;
  const uint64_t all_bits = ~0ull >> (64 - 8 * param->size);
  const long long lowest = is_signed || lenient ? ~(long long)(all_bits >> 1) : 0;
  const uint64_t highest = is_signed && !lenient ? all_bits >> 1 : all_bits;
  int overflow;
  const long long value = PyLong_AsLongLongAndOverflow(number, &overflow);
  *out = overflow > 0 ? PyLong_AsUnsignedLongLong(number) : (uint64_t)value;
  const bool negative = !overflow && value < 0;
  if (overflow >= 0 && !PyErr_Occurred() && (negative ? value >= lowest : *out <= highest)) return 0;
  PyErr_Clear();
  return refuse(frame, "range", object, NULL);
}

// Of an exact int with one digit at most, or else -1. A launch drives the interpreter's code out of
// the processor's cache, so the usual sizes are read without it.
INLINE long long small_int_value(PyObject* object) {
  const PyLongObject* number = (PyLongObject*)object;
#if PY_VERSION_HEX >= 0x030C0000
  return LIKELY(PyUnstable_Long_IsCompact(number)) ? PyUnstable_Long_CompactValue(number) : -1;
#else
  return LIKELY(Py_SIZE(object) == 1) ? (long long)number->ob_digit[0] : Py_SIZE(object) ? -1 : 0;
#endif
}

// Of an exact int, or -1 if it is too large.
INLINE long long int_value(PyObject* object) {
  int overflow;
  const long long value = small_int_value(object);
  return LIKELY(value != -1) ? value : PyLong_AsLongLongAndOverflow(object, &overflow);
}

INLINE int to_integer(Frame* frame, const Param* param, PyObject* object, uint64_t* out) {
  if (LIKELY(PyLong_CheckExact(object))) {
    *out = (uint64_t)int_value(object);
    // What needs no sign bit fits the signed and the unsigned type alike.
    if (LIKELY(!(*out >> (8 * param->size - 1)))) return 0;
  }
  return to_wide_integer(frame, param, object, out);
}

static int to_address(Frame* frame, PyObject* object, void** out) {
  static const Param ADDRESS = {.kind = KIND_UNSIGNED, .size = 8};
  uint64_t address = 0;
  const int status = to_integer(frame, &ADDRESS, object, &address);
  *out = (void*)(uintptr_t)address;
  return status;
}

static NOINLINE int to_double(Frame* frame, const Param* param, PyObject* object, double* out) {
  object = without_ctypes(frame, param, object);
  const PyNumberMethods* methods = Py_TYPE(object)->tp_as_number;
  if (!methods || !(methods->nb_float || methods->nb_index) || (is_array_like(object) && !(param->traits & LENIENT)) ||
      // NumPy's complex scalars would drop their imaginary part.
      !strncmp(Py_TYPE(object)->tp_name, "numpy.c", 7))
    return refuse(frame, "type", object, NULL);
  *out = PyFloat_AsDouble(object);
  if (*out != -1 || !PyErr_Occurred()) return 0;
  return refuse(frame, PyErr_ExceptionMatches(PyExc_OverflowError) ? "range" : "type", object, NULL);
}

INLINE int to_real(Frame* frame, const Param* param, PyObject* object, void* out) {
  double value;
  if (LIKELY(PyFloat_CheckExact(object))) value = PyFloat_AS_DOUBLE(object);
  else if (to_double(frame, param, object, &value) < 0) return -1;
  if (param->size == 8) {
    memcpy(out, &value, 8);
    return 0;
  }
  if (UNLIKELY(param->kind == KIND_HALF))
    return PyFloat_Pack2(value, out, 1) < 0 ? refuse(frame, "range", object, NULL) : 0;

  float narrow = (float)value;
  uint32_t bits;
  memcpy(&bits, &narrow, 4);
  if (UNLIKELY(param->kind == KIND_BFLOAT)) {
    bits = isnan(narrow) ? 0x7fc00000 : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;  // ties to even
    memcpy(&narrow, &bits, 4);
    bits >>= 16;
  }
  if (UNLIKELY(isinf(narrow) && !isinf(value) && !(param->traits & LENIENT)))
    return refuse(frame, "range", object, NULL);
  memcpy(out, &bits, 4);
  return 0;
}

static NOINLINE int to_bool(Frame* frame, const Param* param, PyObject* object, uint64_t* out) {
  const bool accepted =
      PyBool_Check(object) || param->traits & LENIENT || !strncmp(Py_TYPE(object)->tp_name, "numpy.bool", 10);
  const int truth = accepted ? PyObject_IsTrue(object) : -1;
  *out = truth;
  return truth < 0 ? refuse(frame, "type", object, NULL) : 0;
}

static NOINLINE int to_string(Frame* frame, const Param* param, PyObject* object, const char** out) {
  Py_ssize_t length;
  if (PyUnicode_Check(object)) {
    *out = PyUnicode_AsUTF8AndSize(object, &length);
    if (!*out) return refuse(frame, "unreadable", object, NULL);
  } else if (PyBytes_Check(object)) {
    *out = PyBytes_AS_STRING(object);
    length = PyBytes_GET_SIZE(object);
  } else {
    return refuse(frame, "type", object, NULL);
  }
  return strlen(*out) == (size_t)length ? 0 : refuse(frame, "nul", object, NULL);
}

// A compiler may understate the alignment of a vector that is wider than the flags allow, though a function
// with a wider target counts on it. So the size decides too.
static void* take_aligned(Frame* frame, const Param* param) {
  const size_t of_size = param->size % 64 == 0 ? 64 : param->size % 32 == 0 ? 32 : 1;
  const size_t align = param->align > of_size ? param->align : of_size;
  char* room = take(frame, param->size + align);
  return room ? room + (-(uintptr_t)room & (align - 1)) : NULL;
}

// NumPy's numbers are buffers too, but their bytes may not be what a struct's fields mean.
static bool is_numpy_number(PyObject* object) {
  if (!Py_TYPE(object)->tp_as_number || !Py_TYPE(object)->tp_as_number->nb_float) return false;
  if (!derives_from(object, "numpy.ndarray"))
    return derives_from(object, "numpy.generic") && !derives_from(object, "numpy.flexible");
  return !((NumpyArray*)object)->ndim && memchr("biufc", ((NumpyArray*)object)->dtype->kind, 5);
}

// Of a ctypes number, by its buffer's format. A ctypes pointer or character is no number.
static int ctypes_dtype(const Py_buffer* buffer) {
  const char code = buffer->format[0] ? buffer->format[strlen(buffer->format) - 1] : 'x';
  const int dlpack_code = strchr("bhilq", code)   ? DTYPES[DTYPE_int8].dlpack_code
                          : strchr("BHILQ", code) ? DTYPES[DTYPE_uint8].dlpack_code
                          : strchr("fd", code)    ? DTYPES[DTYPE_float32].dlpack_code
                                                  : -1;
  for (int dtype = 0; dtype < DTYPE_COUNT; ++dtype)
    if (DTYPES[dtype].dlpack_code == dlpack_code && DTYPES[dtype].itemsize == buffer->len) return dtype;
  return NO_DTYPE;
}

// The code of a NumPy scalar's or array's dtype, which is negative if jitcu has no such dtype.
static int numpy_dtype_of(Frame* frame, PyObject* object, long* dtype) {
  PyObject* type = derives_from(object, "numpy.ndarray") ? (PyObject*)((NumpyArray*)object)->dtype->scalar_type
                                                         : (PyObject*)Py_TYPE(object);
  PyObject* code = PyObject_CallOneArg(frame->function->runtime->numpy_dtype, type);
  if (hold(frame, code) < 0) return -1;
  *dtype = PyLong_AsLong(code);
  return 0;
}

// A NumPy array of numbers is right for a vector type such as float4 if it has the lanes' dtype, or plain bytes.
static int check_lanes(Frame* frame, const Param* lanes, PyObject* object) {
  const NumpyArray* array = (NumpyArray*)object;
  long dtype;
  if (numpy_dtype_of(frame, object, &dtype) < 0) return -1;
  if (dtype < 0 && !memchr("biufc", array->dtype->kind, 5)) return 0;  // records or text
  const bool fits = dtype == DTYPE_uint8 || (dtype >= 0 && lanes->dtypes >> dtype & 1);
  return fits && array->dtype->byteorder != '>' ? 0 : warn_once(frame, frame->index, "lanes");
}

// A number's bytes are right for a struct that is just such a number. In a pair of floats, a float
// or a signed integer can only be a mistake. Anything else may be a bit pattern that the caller packed.
static int check_number_for_struct(Frame* frame, const Param* param, PyObject* object) {
  long dtype;
  if (is_numpy_number(object)) {
    if (numpy_dtype_of(frame, object, &dtype) < 0) return -1;
  } else if (derives_from(object, "_ctypes._SimpleCData")) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_FORMAT) < 0) return refuse(frame, "type", object, NULL);
    dtype = ctypes_dtype(&buffer);
    PyBuffer_Release(&buffer);
    if (dtype < 0) return 0;
  } else {
    const bool is_vector = param->item && param->kind != KIND_INTS;
    return is_vector && derives_from(object, "numpy.ndarray") ? check_lanes(frame, param->item, object) : 0;
  }
  if (dtype >= 0 && param->dtypes >> dtype & 1) return 0;
  const bool is_pair = param->dtypes & (1ull << DTYPE_complex64 | 1ull << DTYPE_complex128);
  if (is_pair && dtype != DTYPE_uint64) return refuse(frame, "number", object, NULL);
  return warn_once(frame, frame->index, "number");
}

static NOINLINE int to_struct(Frame* frame, const Param* param, PyObject* object, void** out) {
  if (!(*out = take_aligned(frame, param))) return -1;
  Py_buffer buffer;
  if (PyObject_GetBuffer(object, &buffer, PyBUF_SIMPLE) < 0) return refuse(frame, "type", object, NULL);
  const bool fits = buffer.len == (Py_ssize_t)param->size;
  if (fits) memcpy(*out, buffer.buf, param->size);
  PyBuffer_Release(&buffer);
  return fits ? check_number_for_struct(frame, param, object) : refuse(frame, "struct_size", object, NULL);
}

// It takes any number. Since a pair of reals may be such a type too, it also takes a struct's bytes.
static NOINLINE int to_complex(Frame* frame, const Param* param, PyObject* object, void** out) {
  if (derives_from(object, "_ctypes._SimpleCData")) {
    if (hold(frame, object = PyObject_GetAttrString(object, "value")) < 0) return -1;
  } else if (derives_from(object, "numpy.ndarray") && ((NumpyArray*)object)->ndim == 1 &&
             ((NumpyArray*)object)->shape[0] == 1 && memchr("iufc", ((NumpyArray*)object)->dtype->kind, 4)) {
    if (hold(frame, object = PySequence_GetItem(object, 0)) < 0) return -1;
  } else if (!is_numpy_number(object)) {
    if (PyObject_CheckBuffer(object)) return to_struct(frame, param, object, out);
    if (is_array_like(object)) return refuse(frame, "type", object, NULL);
  }
  const Py_complex value = PyComplex_AsCComplex(object);
  if (PyErr_Occurred())
    return refuse(frame, PyErr_ExceptionMatches(PyExc_OverflowError) ? "range" : "type", object, NULL);
  const double wide[2] = {value.real, value.imag};
  const float narrow[2] = {value.real, value.imag};
  const bool is_wide = param->size == sizeof wide;
  for (int i = 0; !is_wide && i < 2; ++i)
    if (isinf(narrow[i]) && !isinf(wide[i])) return refuse(frame, "range", object, NULL);
  if (!(*out = take_aligned(frame, param))) return -1;
  memcpy(*out, is_wide ? (const void*)wide : narrow, param->size);
  return 0;
}

// True if the bytes hold an address that is mapped, or are all zero.
static bool may_hold_address(const Py_buffer* buffer) {
  bool is_zero = true;
  for (Py_ssize_t at = 0; at + 8 <= buffer->len; at += 8) {
    uintptr_t word;
    memcpy(&word, (char*)buffer->buf + at, 8);
    if (mincore((void*)(word & -(uintptr_t)getpagesize()), 1, &(unsigned char){0}) == 0) return true;
    is_zero &= !word;
  }
  return is_zero;
}

// Whether a NumPy array of a container's size is its bytes, and not a mistaken or a right `content`.
static bool is_packed(const Param* content, const NumpyArray* array, const Py_buffer* buffer) {
  const char kind = array->dtype->kind;
  const uint64_t unsigned_dtypes =
      1ull << DTYPE_uint8 | 1ull << DTYPE_uint16 | 1ull << DTYPE_uint32 | 1ull << DTYPE_uint64;
  switch (content->kind) {
    case KIND_TENSOR:
    case KIND_TENSOR_POINTER:
    case KIND_VIEW:
    case KIND_VIEW_POINTER:
    case KIND_POINTER:
      if (kind != 'u' || content->dtypes & unsigned_dtypes) return false;
      __attribute__((fallthrough));
    case KIND_INTS: return may_hold_address(buffer);
    default: return kind == 'u' || kind == 'V' || buffer->itemsize < buffer->len;
  }
}

// Like any struct, an optional or a span may be given as its bytes. A number or a string is never that.
static bool is_container_as_bytes(const Param* param, PyObject* object) {
  if (!param->container_size || !PyObject_CheckBuffer(object) || is_numpy_number(object)) return false;
  Py_buffer buffer;
  if (PyObject_GetBuffer(object, &buffer, PyBUF_SIMPLE) < 0) {
    PyErr_Clear();
    return false;
  }
  const Param* content = param->kind == KIND_OPTIONAL ? param->item : param;
  bool fits = buffer.len == (Py_ssize_t)param->container_size;
  if (fits && content->kind == KIND_STRING) fits = memchr(buffer.buf, 0, buffer.len);
  else if (fits && derives_from(object, "numpy.ndarray")) fits = is_packed(content, (NumpyArray*)object, &buffer);
  else if (fits) fits = !PyObject_HasAttrString(object, "__dlpack__");
  PyBuffer_Release(&buffer);
  return fits;
}

static COLD int container_from_bytes(Frame* frame, const Param* param, PyObject* object, void** out) {
  const unsigned size = param->container_size;
  const Param as_struct = {.kind = KIND_STRUCT, .size = size, .align = size & -size};
  void* bytes;
  if (to_struct(frame, &as_struct, object, &bytes) < 0 || !(*out = take(frame, sizeof(jitcu_list)))) return -1;
  *(jitcu_list*)*out = (jitcu_list){bytes, JITCU_AS_BYTES};
  return 0;
}

// The bytes of a NumPy array are right for a std::array if its items are of the same kind, or plain bytes.
static int check_items_for_ints(Frame* frame, const Param* param, PyObject* object) {
  if (!derives_from(object, "numpy.ndarray")) return 0;
  const NumpyArray* array = (NumpyArray*)object;
  if (memchr("fc", array->dtype->kind, 2) || array->dtype->byteorder == '>')
    return refuse(frame, "items", object, NULL);
  Py_ssize_t count = 1;
  for (int dim = 0; dim < array->ndim; ++dim) count *= array->shape[dim];
  const bool is_alike = count == param->rank || count == (Py_ssize_t)param->size;
  return is_alike || !memchr("iu", array->dtype->kind, 2) ? 0 : warn_once(frame, frame->index, "items");
}

// A list of any length is a jitcu_list. One of a fixed length is a struct, and may be given as its bytes.
static NOINLINE int to_ints(Frame* frame, const Param* param, PyObject* object, void** out) {
  if (!PyList_Check(object) && !PyTuple_Check(object)) {
    if (param->rank) return to_struct(frame, param, object, out) < 0 ? -1 : check_items_for_ints(frame, param, object);
    if (is_container_as_bytes(param, object)) return container_from_bytes(frame, param, object, out);
    return refuse(frame, "type", object, NULL);
  }
  // A copy, since an item's __index__ or another thread may change the list.
  PyObject* items = PyTuple_Check(object) ? object : PyList_AsTuple(object);
  if (items != object && hold(frame, items) < 0) return -1;
  const Py_ssize_t count = PyTuple_GET_SIZE(items);
  if (param->rank && count != param->rank) return refuse(frame, "length", items, NULL);
  const size_t size = param->item->size;
  jitcu_list* list = take(frame, sizeof *list + count * size);
  if (!list) return -1;
  for (frame->item = 0; frame->item < count; ++frame->item) {
    uint64_t value;
    if (to_integer(frame, param->item, PyTuple_GET_ITEM(items, frame->item), &value) < 0) return -1;
    memcpy((char*)(list + 1) + frame->item * size, &value, size);
  }
  frame->item = -1;
  *list = (jitcu_list){list + 1, count};
  *out = param->rank ? list + 1 : list;
  return 0;
}

static NOINLINE PyObject* from_scalar(const Param* result, long long bytes) {
  const int unused = 64 - 8 * result->size;
  const uint64_t raised = (uint64_t)bytes << unused;
  double wide;
  float narrow;
  switch (result->kind) {
    case KIND_BOOL: return PyBool_FromLong(raised != 0);
    case KIND_SIGNED: return PyLong_FromLongLong((int64_t)raised >> unused);
    case KIND_UNSIGNED: return PyLong_FromUnsignedLongLong(raised >> unused);
    case KIND_HALF: return PyFloat_FromDouble(PyFloat_Unpack2((const char*)&bytes, 1));
  }
  const uint32_t bits = raised >> 32;  // a bfloat16 is the top half of a float
  memcpy(&narrow, &bits, 4);
  memcpy(&wide, &bytes, 8);
  return PyFloat_FromDouble(result->size == 8 ? wide : narrow);
}
