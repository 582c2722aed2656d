#include "backend/cuda/trace.h"

#include <nvtx3/nvToolsExt.h>

static nvtxDomainHandle_t domain;

void cm_cuda_start_tracing(void)
{
    if (!domain)
        domain = nvtxDomainCreateA("cmbuffer");
}

void cm_cuda_begin_trace(const char *text)
{
    nvtxEventAttributes_t range = {.version = NVTX_VERSION,
                                   .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                   .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = text};
    nvtxDomainRangePushEx(domain, &range);
}

void cm_cuda_end_trace(void)
{
    nvtxDomainRangePop(domain);
}
