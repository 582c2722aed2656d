#include <suite.h>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

enum {
    SIZE = 64 * 1024
};

/* A caller's pool, which checks what comes back. */
typedef struct pool {
    cm_side side;
    bool empty;
    int live, mismatches, device;
    uint32_t last_word_returned;
    struct block {
        void *memory;
        size_t size;
        int device;
    } blocks[64];
} pool;

static pool the_pool;

static void *pool_allocate(size_t size, int device, void *user)
{
    pool *self = user;
    void *memory = NULL;
    if (self->empty || self->live == COUNT_OF(self->blocks))
        return NULL;
#ifdef HAVE_CUDA
    if (on_gpu() && self->side == CM_DEVICE && cudaMalloc(&memory, size) != cudaSuccess)
        return NULL;
#endif
    if (!memory && posix_memalign(&memory, 256, size) != 0)
        return NULL;
    self->blocks[self->live++] = (struct block){memory, size, device};
    self->device = device;
    return memory;
}

static void pool_deallocate(void *memory, size_t size, int device, void *user)
{
    pool *self = user;
    struct block *block = self->blocks;
    while (block < self->blocks + self->live - 1 && block->memory != memory)
        block++;
    self->mismatches += block->memory != memory || block->size != size || block->device != device;
    *block = self->blocks[--self->live];
#ifdef HAVE_CUDA
    if (on_gpu() && self->side == CM_DEVICE) {
        cudaError_t error = cudaMemcpy(&self->last_word_returned, memory, 4, cudaMemcpyDefault);
        self->mismatches += error != cudaSuccess || cudaFree(memory) != cudaSuccess;
        return;
    }
#endif
    self->last_word_returned = *(uint32_t *)memory;
    free(memory);
}

static cm_allocator pool_allocator(void)
{
    return (cm_allocator){pool_allocate, pool_deallocate, &the_pool, {0}};
}

static void install_pool(cm_side side)
{
    stop_runtime();
    the_pool = (pool){.side = side};
    cm_allocator allocator = pool_allocator();
    assert_ok(cm_set_allocator(side, &allocator));
}

SUITE_TEST(a_side_comes_from_its_allocator_and_goes_straight_back)
{
    for (cm_side side = CM_HOST; side <= CM_DEVICE; side++) {
        note("side %d", side);
        install_pool(side);
        cm_buffer *buffer = new_words(SIZE, 1, CM_HOST);
        device_add(buffer, cm_all(), 1, NULL);
        assert_words(buffer, cm_all(), 2);
        assert_int_equal(the_pool.live, 1);
        assert_ptr_equal(address_of(buffer, side), the_pool.blocks[0].memory);
        assert_int_equal(kind_of(address_of(buffer, CM_HOST)), CM_MEMORY_PINNED);
        assert_ok(cm_buffer_wait(buffer, cm_all()));
        drop(buffer);
        assert_int_equal(the_pool.live, 0);
        assert_int_equal(the_pool.mismatches, 0);
        if (side == CM_HOST)
            assert_int_equal(kind_of(the_pool.blocks[0].memory), CM_MEMORY_PAGEABLE);
        stop_runtime();
        assert_ok(cm_set_allocator(side, NULL));
    }
}

SUITE_TEST(memory_goes_back_only_once_its_work_is_done)
{
    install_pool(CM_DEVICE);
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    device_set(buffer, cm_all(), 2, new_stream());
    drop(buffer);
    assert_ok(cm_trim());
    assert_int_equal(the_pool.live, 0);
    assert_int_equal(the_pool.last_word_returned, 2);
}

BARE_TEST(unfinished_memory_is_held_until_a_later_allocation)
{
    install_pool(CM_DEVICE);
    cm_stream stream = new_gated_stream();
    int live = the_pool.live;
    cm_buffer *buffer = new_buffer(SIZE);
    device_set(buffer, cm_all(), 2, stream);
    drop(buffer);
    assert_int_equal(the_pool.live, live + 1);
    assert_gate_closed();
    open_gate();
    assert_ok(cm_stream_synchronize(stream));
    new_buffer(4 * SIZE);
    assert_int_equal(the_pool.live, live + 1);
}

BARE_TEST(finished_memory_goes_back_from_behind_unfinished_memory)
{
    needs_sim(); /* On a GPU, the pool's cudaFree() would wait for the gate. */
    const int counts[] = {4, 15, 40};
    foreach (stuck, counts) {
        note("%d unfinished blocks", *stuck);
        install_pool(CM_DEVICE);
        cm_stream stream = new_stream(), gated = new_gated_stream();
        cm_buffer *buffers[48];
        int others = the_pool.live;
        for (int i = 0; i < *stuck + 3; i++) {
            buffers[i] = new_buffer(SIZE);
            assert_ok(cm_buffer_fill(buffers[i], cm_all(), "x", 1, i < *stuck ? gated : stream));
        }
        for (int i = 0; i < *stuck + 3; i++)
            drop(buffers[i]);
        assert_ok(cm_stream_synchronize(stream));
        for (int i = 0; i <= *stuck / 16; i++)
            drop(new_buffer(4 * SIZE));
        assert_int_equal(the_pool.live, others + *stuck);
        assert_gate_closed();
        release_owned();
    }
}

SUITE_TEST(a_stable_buffer_takes_nothing_from_the_allocator)
{
    install_pool(CM_DEVICE);
    the_pool.empty = true;
    cm_buffer *buffer = new_stable(SIZE, 0);
    assert_ok(cm_buffer_resize(buffer, 4 * MIB, NULL));
    device_set(buffer, cm_all(), 1, new_stream());
    drop(buffer);
    assert_ok(cm_trim());
    assert_int_equal(the_pool.live, 0);
    assert_int_equal(the_pool.mismatches, 0);
}

SUITE_TEST(an_allocator_can_have_a_cache_and_outlasts_shutdown)
{
    install_pool(CM_DEVICE);
    restart_with("device_cache", "1MiB");
    drop(new_buffer(SIZE));
    assert_int_equal(the_pool.live, 1);
    assert_ok(cm_shutdown());
    assert_int_equal(the_pool.live, 0);
    new_buffer(SIZE);
    assert_int_equal(the_pool.live, 1);
}

SUITE_TEST(an_allocator_is_told_the_device)
{
    needs_sim();
    install_pool(CM_DEVICE);
    restart_with("sim_devices", "3");
    drop(new_buffer_on(2, SIZE));
    assert_int_equal(the_pool.device, 2);
    assert_int_equal(the_pool.mismatches, 0);
}

SUITE_TEST(an_empty_pool_is_out_of_memory)
{
    install_pool(CM_HOST);
    cm_buffer *buffer = new_words(SIZE, 1, CM_DEVICE);
    the_pool.empty = true;
    assert_status(CM_ERROR_HOST_MEMORY, try_acquire(buffer, CM_HOST, cm_all(), CM_READ, NULL));
    the_pool.empty = false;
    assert_words(buffer, cm_all(), 1);
    drop(buffer);

    install_pool(CM_DEVICE);
    the_pool.empty = true;
    assert_status(CM_ERROR_DEVICE_MEMORY, cm_buffer_create(SIZE, NULL, &buffer));
}

SUITE_TEST(a_late_or_incomplete_allocator_is_refused)
{
    cm_allocator allocator = pool_allocator();
    assert_status(CM_ERROR_BUSY, cm_set_allocator(CM_DEVICE, &allocator));
    stop_runtime();
    assert_status(CM_ERROR_INVALID, cm_set_allocator(3, &allocator));
    allocator.reserved[4] = 1;
    assert_status(CM_ERROR_INVALID, cm_set_allocator(CM_DEVICE, &allocator));
    assert_status(CM_ERROR_INVALID,
                  cm_set_allocator(CM_HOST, &(cm_allocator){.allocate = pool_allocate}));
}

BARE_TEST(a_new_buffer_does_not_inherit_a_held_blocks_wait)
{
    install_pool(CM_DEVICE);
    cm_stream stream = new_stream();
    cm_buffer *stuck = new_buffer(SIZE);
    assert_ok(cm_buffer_fill(stuck, cm_all(), "x", 1, new_gated_stream()));
    drop(stuck);

    cm_buffer *fresh = new_buffer(SIZE);
    assert_ok(cm_buffer_fill(fresh, cm_all(), "y", 1, stream));
    assert_ok(cm_buffer_wait(fresh, cm_all()));
    assert_gate_closed();
}

BARE_TEST(dropping_another_kind_of_shadow_does_not_wait_for_a_held_block)
{
    install_pool(CM_HOST);
    cm_buffer *stuck = new_words(SIZE, 1, CM_HOST);
    assert_ok(cm_buffer_prefetch(stuck, cm_all(), CM_DEVICE, new_gated_stream()));
    drop(stuck);

    cm_buffer *pageable = new_buffer_with(SIZE, CM_BUFFER_PAGEABLE | CM_BUFFER_LAZY_DEVICE);
    host_set(pageable, cm_all(), 2);
    drop(pageable);
    assert_gate_closed();
}
