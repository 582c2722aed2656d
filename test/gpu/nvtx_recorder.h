#ifndef TEST_NVTX_RECORDER_H
#define TEST_NVTX_RECORDER_H

typedef struct nvtx_record {
    char messages[4096]; /* One a line. */
    int depth;
} nvtx_record;

extern nvtx_record nvtx_recorded;

#endif
