#include "suite.h"

#ifdef HAVE_CUDA
#include "cuda_checks.h"
#endif

enum {
    BUSY_MICROSECONDS = 2000,
    GATE_MICROSECONDS = 2000000
};

static void finish_stream(void *stream)
{
    assert_ok(cm_stream_synchronize(stream));
    assert_ok(cm_stream_destroy(stream));
}

cm_stream new_stream_on(int device)
{
    cm_stream stream = NULL;
    assert_ok(cm_stream_create_non_blocking(device, &stream));
    return own(OWNED_STREAM, stream, finish_stream);
}

cm_stream new_stream(void)
{
    return new_stream_on(CM_CURRENT_DEVICE);
}

cm_stream new_blocking_stream(void)
{
    cm_stream stream = NULL;
    assert_ok(cm_stream_create(CM_CURRENT_DEVICE, &stream));
    return own(OWNED_STREAM, stream, finish_stream);
}

void make_simulated_work_late(void)
{
    if (!on_gpu())
        restart_with("sim_seed", "1");
}

cm_stream busy(cm_stream stream)
{
    kernel_delay(stream, BUSY_MICROSECONDS);
    return stream;
}

static volatile struct gate {
    uint32_t opened, passed;
} * gate;

static void unblock(void *closed)
{
    ((volatile struct gate *)closed)->opened = 1;
}

cm_stream new_gated_stream(void)
{
    gate = (void *)new_memory(CM_MEMORY_PINNED, sizeof *gate);
    gate->opened = gate->passed = 0;
    own(OWNED_BLOCKAGE, (void *)gate, unblock);
    cm_stream stream = new_stream();
    kernel_gate(stream, &gate->opened, GATE_MICROSECONDS);
    if (!on_gpu() && gate_was_passed())
        skip();
    return stream;
}

void open_gate(void)
{
    drop((void *)gate);
}

bool gate_was_passed(void)
{
    return gate->passed;
}

static cm_stream capturing;

#ifdef HAVE_CUDA
static cudaGraphExec_t captured;

static void destroy_graph(void *graph)
{
    assert_cuda(cudaGraphExecDestroy(graph));
}

static void finish_gpu_capture(void)
{
    cudaGraph_t graph = NULL;
    assert_cuda(cudaStreamEndCapture(capturing, &graph));
    assert_cuda(cudaGraphInstantiate(&captured, graph, 0));
    assert_cuda(cudaGraphDestroy(graph));
    own(OWNED_MEMORY, captured, destroy_graph);
}
#endif

static void finish_capture(void *unused)
{
    (void)unused;
#ifdef HAVE_CUDA
    if (on_gpu()) {
        finish_gpu_capture();
        return;
    }
#endif
    assert_ok(cm_sim_set_capturing(capturing, false));
}

void begin_capture(cm_stream stream)
{
    capturing = stream;
#ifdef HAVE_CUDA
    if (on_gpu())
        assert_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
#endif
    if (!on_gpu())
        assert_ok(cm_sim_set_capturing(stream, true));
    own(OWNED_BLOCKAGE, &capturing, finish_capture);
}

void end_capture(void)
{
    drop(&capturing);
}

void launch_graph(cm_stream stream)
{
    assert_true(on_gpu() && stream);
#ifdef HAVE_CUDA
    assert_cuda(cudaGraphLaunch(captured, stream));
#endif
}

void end_graph(void)
{
#ifdef HAVE_CUDA
    if (on_gpu())
        drop(captured);
#endif
}
