/* What the files of the CUDA back end share. */
#ifndef CM_BACKEND_CUDA_INTERNAL_H
#define CM_BACKEND_CUDA_INTERNAL_H

#include "backend/backend.h"
#include "base/error.h"

#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

/* context.c */

/* The runtime can neither restore a thread that had no context, nor size a registration. */
extern struct cm_cuda_driver {
    PFN_cuCtxGetCurrent_v4000 get_context;
    PFN_cuCtxSetCurrent_v4000 set_context;
    PFN_cuThreadExchangeStreamCaptureMode_v10010 exchange_capture_mode;
    PFN_cuPointerGetAttributes_v7000 describe_pointer;
} cm_cuda_driver;

/* The thread's state from before cm_cuda_enter(). */
typedef struct cm_cuda_scope {
    CUcontext context;
    CUstreamCaptureMode mode;
    bool switched, relaxed;
} cm_cuda_scope;

/* Calls that allocate, query or block would invalidate other streams' captures unless relaxed. */
enum {
    CM_CUDA_QUEUEING = false,
    CM_CUDA_RELAXED = true
};

cudaError_t cm_cuda_enter(int device, bool relaxed, cm_cuda_scope *scope);
cm_status cm_cuda_leave(const cm_cuda_scope *scope, cudaError_t error, const char *call);

/* Makes one runtime call with `device` current, and gives a status. */
#define CM_CUDA(device, relaxed, function, ...)                                                    \
    __extension__({                                                                                \
        cm_cuda_scope scope_;                                                                      \
        cudaError_t error_ = cm_cuda_enter(device, relaxed, &scope_);                              \
        cm_cuda_leave(&scope_, error_ ? error_ : function(__VA_ARGS__), #function);                \
    })

/* For calls that any context serves: avoids making one on a device that the program never uses. */
int cm_cuda_any_device(void);

cm_status cm_cuda_start(int *device_count);
void cm_cuda_stop(void);
cm_status cm_cuda_current_device(int *device);
cm_status cm_cuda_run_on_device(int device, void (*function)(void *), void *argument);
size_t cm_cuda_device_memory(int device);
bool cm_cuda_enable_peer(int device, int peer);
cm_status cm_cuda_synchronize_device(int device);

/* memory.c */
cm_status cm_cuda_allocate(int device, size_t size, cm_place *out);
void cm_cuda_free(int device, void *memory);
cm_status cm_cuda_allocate_write_combined(int device, size_t size, cm_place *out);
void cm_cuda_free_write_combined(int device, void *memory);
cm_status cm_cuda_pin(int device, void *memory, size_t size, cm_place *out);
void cm_cuda_unpin(int device, void *memory);
cm_status cm_cuda_adopt(int device, void *memory, size_t size, cm_place *out, bool *adopted);
cm_status cm_cuda_locate(const void *memory, size_t size, cm_place *out, cm_memory_kind *kind);

/* streams.c */
cm_status cm_cuda_create_stream(int device, cm_stream *out);
cm_status cm_cuda_destroy_stream(cm_stream stream);
cm_status cm_cuda_identify(cm_stream stream, int device, cm_queue *out);
cm_status cm_cuda_confirm(const cm_queue *queue, bool *same);
cm_status cm_cuda_synchronize(const cm_queue *queue);
cm_status cm_cuda_create_event(int device, cm_event **out);
void cm_cuda_destroy_event(cm_event *event);
cm_status cm_cuda_record(const cm_queue *queue, cm_event *event);
cm_status cm_cuda_wait(const cm_queue *queue, cm_event *event);
cm_status cm_cuda_synchronize_event(cm_event *event);
cm_status cm_cuda_query(cm_event *event, bool *done);

/* launch.c */
cm_status cm_cuda_copy(const cm_queue *queue, void *target, const void *source, size_t size);
cm_status cm_cuda_copy_several(const cm_queue *queue, char *target, const char *source,
                               const cm_piece *pieces, size_t count);
cm_status cm_cuda_copy_rect(const cm_queue *queue, char *target, const cm_grid *target_grid,
                            const char *source, const cm_grid *source_grid);
cm_status cm_cuda_fill(const cm_queue *queue, const cm_operand *target, const cm_pattern *pattern,
                       cm_span window);
cm_status cm_cuda_gather(const cm_queue *queue, const cm_operand *target, const cm_operand *source,
                         cm_span window);
cm_status cm_cuda_copy_pieces(const cm_queue *queue, const cm_pieces *pieces);

/* trace.c */
void cm_cuda_start_tracing(void);
void cm_cuda_begin_trace(const char *text);
void cm_cuda_end_trace(void);

#endif
