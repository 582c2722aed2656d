/* The library's own declarations of DLPack, against the real dlpack.h. */
#include "bindings/tensor.h"

#include <dlpack/dlpack.h>

#include <suite.h>

#define assert_same_field(name)                                                                    \
    do {                                                                                           \
        assert_int_equal((char *)&ours.name - (char *)&ours, (char *)&real.name - (char *)&real);  \
        assert_int_equal(sizeof(__typeof__(ours.name)), sizeof(__typeof__(real.name)));            \
    } while (0)

SUITE_TEST(every_field_lies_where_dlpack_has_it)
{
    cm_dl_managed ours;
    struct DLManagedTensorVersioned real;
    assert_int_equal(sizeof ours, sizeof real);
    assert_int_equal(_Alignof(cm_dl_managed), _Alignof(struct DLManagedTensorVersioned));
    assert_same_field(version.major);
    assert_same_field(version.minor);
    assert_same_field(manager_ctx);
    assert_same_field(deleter);
    assert_same_field(flags);
    assert_same_field(dl_tensor);
    assert_same_field(dl_tensor.data);
    assert_same_field(dl_tensor.device.device_type);
    assert_same_field(dl_tensor.device.device_id);
    assert_same_field(dl_tensor.ndim);
    assert_same_field(dl_tensor.dtype.code);
    assert_same_field(dl_tensor.dtype.bits);
    assert_same_field(dl_tensor.dtype.lanes);
    assert_same_field(dl_tensor.shape);
    assert_same_field(dl_tensor.strides);
    assert_same_field(dl_tensor.byte_offset);
}

SUITE_TEST(every_constant_is_that_of_dlpack)
{
    assert_int_equal(CM_DL_MAJOR, DLPACK_MAJOR_VERSION);
    assert_int_equal(CM_DL_CPU, kDLCPU);
    assert_int_equal(CM_DL_CUDA, kDLCUDA);
    assert_int_equal(CM_DL_CUDA_HOST, kDLCUDAHost);
    assert_int_equal(CM_DL_CUDA_MANAGED, kDLCUDAManaged);
    assert_int_equal(CM_DL_READ_ONLY, DLPACK_FLAG_BITMASK_READ_ONLY);
}
