# The array views that kernels take. A kernel only reads a plain name, and writes to one that ends in `Out`.

from libc.stdint cimport int64_t, uint8_t, uint16_t

ctypedef const double[::1] Floats
ctypedef double[::1] FloatsOut
ctypedef const double[:, ::1] FloatTable
ctypedef double[:, ::1] FloatTableOut
ctypedef double[:, :, ::1] FloatCubeOut
ctypedef const double[:, :] StridedFloatTable

ctypedef const int[::1] Indices
ctypedef int[::1] IndicesOut
ctypedef const int[:, ::1] IndexTable
ctypedef int[:, ::1] IndexTableOut
ctypedef int[:, :, ::1] IndexCubeOut

ctypedef const int64_t[::1] Counts
ctypedef int64_t[::1] CountsOut
ctypedef int64_t[:, ::1] CountTableOut
ctypedef const int64_t[:] StridedWords

ctypedef const uint8_t[::1] Bytes
ctypedef uint8_t[::1] BytesOut
ctypedef const uint8_t[:, ::1] ByteTable

ctypedef const uint16_t[:, :, ::1] BitCube
ctypedef uint16_t[:, :, ::1] BitCubeOut

ctypedef const uint8_t* Text
