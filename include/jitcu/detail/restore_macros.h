// Undoes hide_macros.h.
#ifndef __CUDACC_RTC__  // NVRTC has no push_macro
#pragma pop_macro("begin")
#pragma pop_macro("copy")
#pragma pop_macro("count")
#pragma pop_macro("data")
#pragma pop_macro("data_ptr")
#pragma pop_macro("dtype")
#pragma pop_macro("end")
#pragma pop_macro("is_contiguous")
#pragma pop_macro("items")
#pragma pop_macro("ndim")
#pragma pop_macro("numel")
#pragma pop_macro("shape")
#pragma pop_macro("size")
#pragma pop_macro("stride")
#pragma pop_macro("strides")
#pragma pop_macro("substr")
#endif
