/* Simulated copies and kernels: loops that are queued on a stream. */
#ifndef CM_BACKEND_SIM_KERNELS_H
#define CM_BACKEND_SIM_KERNELS_H

#include "backend/backend.h"

/* What would fault on hardware is an error here. */
cm_status cm_sim_require_reach(const cm_queue *queue, const void *memory);

cm_status cm_sim_copy_rect(const cm_queue *queue, char *target, const cm_grid *target_grid,
                           const char *source, const cm_grid *source_grid);
cm_status cm_sim_copy(const cm_queue *queue, void *target, const void *source, size_t size);
cm_status cm_sim_peek(const cm_queue *queue, void *target, const void *source, size_t size);
cm_status cm_sim_copy_several(const cm_queue *queue, char *target, const char *source,
                              const cm_piece *pieces, size_t count);
cm_status cm_sim_gather(const cm_queue *queue, const cm_operand *target, const cm_operand *source,
                        cm_span window);
cm_status cm_sim_fill(const cm_queue *queue, const cm_operand *target, const cm_pattern *pattern,
                      cm_span window);
cm_status cm_sim_copy_pieces(const cm_queue *queue, const cm_pieces *pieces);
cm_status cm_sim_run_table(const cm_queue *queue, const cm_table_launch *table, char *const *slots,
                           size_t slot_count, bool crosses_bus);

#endif
