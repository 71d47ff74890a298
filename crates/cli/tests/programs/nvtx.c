// Uses NVTX as programs and NCCL do. It needs no GPU.
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stddef.h>

static nvtxDomainHandle_t nccl;

static void call(const char *name, const char *fields[], const uint64_t values[], size_t count) {
    nvtxPayloadSchemaEntry_t entries[4] = {0};
    for (size_t i = 0; i < count; i++) entries[i] = (nvtxPayloadSchemaEntry_t){.type = NVTX_PAYLOAD_ENTRY_TYPE_UINT64, .name = fields[i], .offset = 8 * i};
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
        .entries = entries, .numEntries = count};
    nvtxPayloadData_t data[] = {{nvtxPayloadSchemaRegister(nccl, &schema), 8 * count, values}};
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_REGISTERED};
    event.message.registered = nvtxDomainRegisterStringA(nccl, name);
    event.payloadType = NVTX_PAYLOAD_TYPE_EXT, event.reserved0 = 1, event.payload.ullValue = (uintptr_t)data;
    nvtxDomainRangePushEx(nccl, &event);
    nvtxDomainRangePop(nccl);
}

static void *end(void *id) {
    nvtxRangeEnd((nvtxRangeId_t)id);
    return NULL;
}

int main(void) {
    pthread_t thread;
    nvtxRangePushA("outer \"\xff,\n");
    nvtxRangePushW(L"wide 核");
    nvtxMarkA("mark");
    nvtxRangePop();
    nvtxRangePop();
    nvtxRangePop();
    pthread_create(&thread, NULL, end, (void *)nvtxRangeStartA("handed over"));
    pthread_join(thread, NULL);
    nccl = nvtxDomainCreateA("NCCL");
    call("ncclCommInitRank", (const char *[]){"NCCL communicator ID", "No. of ranks", "Rank", "CUDA device"}, (uint64_t[]){99, 8, 3, 0}, 4);
    for (int i = 0; i < 2; i++) call("ncclAllReduce", (const char *[]){"NCCL communicator ID", "Message size [bytes]"}, (uint64_t[]){99, 4096}, 2);
}
