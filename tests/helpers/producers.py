"""A DLPack producer of no framework, which can claim any device, dtype or flags."""

import ctypes as c

import numpy as np


class DLTensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", c.c_int32 * 2),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Versioned(c.Structure):
    _fields_ = (
        ("version", c.c_uint32 * 2),
        ("context", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    )


_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)


class Foreign:
    """Row-major float32 values in host memory, whatever `device` claims."""

    def __init__(self, values, device=(1, 0), flags=0, major=1, dtype=(2, 32, 1), skip=0):
        self.values = np.array(values, np.float32)
        self.device = f"device {device[0]}:{device[1]}"
        self._shape = (c.c_int64 * self.values.ndim)(*self.values.shape)
        start = self.values.ctypes.data - skip
        tensor = DLTensor(start, device, self.values.ndim, *dtype, self._shape, None, skip)
        self._managed = Versioned((major, 0), None, None, flags, tensor)

    def __dlpack__(self, *, max_version=None, stream=None):
        return _new_capsule(c.addressof(self._managed), b"dltensor_versioned", None)


class Legacy:
    """Knows only the protocol from before DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()
