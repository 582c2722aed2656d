/* NVTX ranges. With no profiler attached, each is a test of one pointer. */
#ifndef CM_BACKEND_CUDA_TRACE_H
#define CM_BACKEND_CUDA_TRACE_H

void cm_cuda_start_tracing(void);
void cm_cuda_begin_trace(const char *text);
void cm_cuda_end_trace(void);

#endif
