/* What lets a device access that overwrites be cancelled: the states that its bytes had. */
#ifndef CM_COHERENCE_CANCEL_H
#define CM_COHERENCE_CANCEL_H

#include "storage/storage.h"

/* Before the access makes its bytes newer on the device. */
cm_status cm_cancel_prepare(cm_storage *storage, cm_open *open);

/* The shadow no longer holds what it did when the storage's accesses were opened. */
void cm_cancel_forbid(cm_storage *storage);

/* Gives the bytes their old states. */
cm_status cm_cancel(cm_storage *storage, const cm_open *open);

#endif
