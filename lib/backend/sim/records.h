/* The simulated kernels that move the records of columns. */
#ifndef CM_BACKEND_SIM_RECORDS_H
#define CM_BACKEND_SIM_RECORDS_H

#include "backend/backend.h"

cm_status cm_sim_mark_records(const cm_queue *queue, const cm_pairing *pairing);
cm_status cm_sim_pair_records(const cm_queue *queue, const cm_pairing *pairing);
cm_status cm_sim_move_records(const cm_queue *queue, const cm_record_moves *moves);

#endif
