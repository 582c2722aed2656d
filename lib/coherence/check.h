/* Checking mode. Callers test cm_checking() first. It blocks freely, its moves are not counted,
 * and a check that cannot get its memory is skipped. */
#ifndef CM_COHERENCE_CHECK_H
#define CM_COHERENCE_CHECK_H

#include "coherence/claim.h"
#include "coherence/flow.h"
#include "coherence/poison.h"
#include "storage/conflicts.h"

/* What an index buffer must be, besides having no index past the end. */
enum {
    CM_LIST_UNIQUE = 1,
    CM_LIST_UNPADDED = 2
};
typedef unsigned cm_list_rules;

cm_status cm_check_written(const cm_storage *storage, cm_span span);
cm_status cm_check_keeps_newer(const cm_storage *storage, cm_side side, cm_span span);
cm_status cm_check_guard(cm_storage *storage, cm_side side, const cm_queue *queue);
void *cm_check_fetch_list(const cm_part *part, const cm_queue *queue); /* to free; or NULL */
cm_status cm_check_list(const cm_part *part, cm_list_rules rules, const cm_queue *queue);
cm_status cm_check_access(cm_storage *storage, cm_side side, const cm_grid *bytes); /* to read */

/* For a read that will wait for `queue` if it downloads: that shows the stray writes queued there.
 */
cm_status cm_check_download(const cm_claim *claim, const cm_queue *queue);

void cm_check_access_began(const cm_claim *claim);
cm_status cm_check_access_ended(cm_storage *storage, cm_open *open, bool verifiable);

#endif
