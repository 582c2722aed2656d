/* Writes through read accesses. */
#ifndef CM_CHECK_READS_H
#define CM_CHECK_READS_H

#include "storage/accesses.h"

/* For every access, once it is ready and at its release. */
void cm_reads_begin(cm_open *open);
cm_status cm_reads_end(cm_open *open, bool reachable);

cm_status cm_reads_refuse(const cm_open *open, size_t offset);

#endif
