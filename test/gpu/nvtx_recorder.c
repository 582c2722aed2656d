/* A profiler in miniature, which NVTX loads through NVTX_INJECTION64_PATH. It notes the ranges of
 * the domain "cmbuffer". */
#include "nvtx_recorder.h"

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>
#include <string.h>

nvtx_record nvtx_recorded;

static nvtxDomainHandle_t our_domain(void)
{
    return (nvtxDomainHandle_t)&nvtx_recorded;
}

static nvtxDomainHandle_t create_domain(const char *name)
{
    return strcmp(name, "cmbuffer") == 0 ? our_domain() : NULL;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range)
{
    if (domain != our_domain())
        return 0;
    size_t used = strlen(nvtx_recorded.messages);
    if (range->messageType == NVTX_MESSAGE_TYPE_ASCII)
        snprintf(nvtx_recorded.messages + used, sizeof nvtx_recorded.messages - used, "%s\n",
                 range->message.ascii);
    return nvtx_recorded.depth++;
}

static int pop(nvtxDomainHandle_t domain)
{
    return domain == our_domain() ? --nvtx_recorded.depth : 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table = NULL;
    unsigned size = 0;
    if (!callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
