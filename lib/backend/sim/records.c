/* The simulated kernels that move the records of columns. */
#include "backend/sim/internal.h"
#include "base/error.h"

static cm_status enqueue_pairing(const cm_queue *queue, void (*run)(void *), cm_pairing pairing)
{
    CM_TRY(cm_sim_require_reach(queue, pairing.list.indices));
    CM_TRY(cm_sim_require_reach(queue, pairing.holes));
    return cm_sim_enqueue(queue, run, &pairing, sizeof pairing);
}

static void run_marks(void *pairing)
{
    cm_loop_mark_records(pairing);
}

cm_status cm_sim_mark_records(const cm_queue *queue, const cm_pairing *pairing)
{
    return enqueue_pairing(queue, run_marks, *pairing);
}

static void run_pairs(void *pairing)
{
    cm_loop_pair_records(pairing);
}

cm_status cm_sim_pair_records(const cm_queue *queue, const cm_pairing *pairing)
{
    return enqueue_pairing(queue, run_pairs, *pairing);
}

static void run_moves(void *moves)
{
    cm_loop_move_records(moves);
}

cm_status cm_sim_move_records(const cm_queue *queue, const cm_record_moves *moves)
{
    for (size_t i = 0; i < moves->count; i++) {
        const cm_column_move *column = &moves->columns[i];
        CM_TRY(cm_sim_require_reach(queue, column->target));
        CM_TRY(cm_sim_require_reach(queue, column->source));
        if (((uintptr_t)column->target | (uintptr_t)column->source) % column->unit)
            return cm_fail(CM_ERROR_DEVICE, "an address is not aligned to %zu bytes", column->unit);
    }
    cm_record_moves task = *moves;
    return cm_sim_enqueue(queue, run_moves, &task, sizeof task);
}
