// Writes what CUPTI says of a program to $TAPE, for play.c. On a machine with a GPU:
//
//   cc -shared -fPIC record.c -I$CUDA_HOME/include -L$CUDA_HOME/lib64 -lcupti -o record.so
//   TAPE=steps.tape CUDA_INJECTION64_PATH=./record.so steps launch=10 tile graph=3 memory finish
//
// `steps` is tests/gpu/programs/steps.cu. A line is a letter, numbers, bytes in hex, and a name.
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static FILE *tape;

static void end_line(const void *bytes, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++) fprintf(tape, "%02x", ((const unsigned char *)bytes)[i]);
    fprintf(tape, " %s\n", name && *name ? name : "-");
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        const CUpti_GraphData *graph = ((const CUpti_ResourceData *)data)->resourceDescriptor;
        uint64_t nodes[2] = {0};
        cuptiGetGraphNodeId(graph->node, nodes);
        if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) cuptiGetGraphNodeId(graph->originalNode, nodes + 1);
        fprintf(tape, "N %u 0 0 0 0 ", id);
        return end_line(nodes, sizeof nodes, NULL);
    }
    const CUpti_CallbackData *call = data;
    const char *name = call->functionName;
    if (strstr(name, "GetProcAddress") || strstr(name, "GetAttribute")) return;
    int is_exit = call->callbackSite == CUPTI_API_EXIT, is_launch = !!strstr(name, "LaunchKernel");
    fprintf(tape, "C %u %u %u %u %d ", id, domain, is_exit, call->correlationId, is_exit ? *(int *)call->functionReturnValue : 0);
    // Only the arguments of copies and fills hold no pointer that a reader follows.
    int is_plain = domain == CUPTI_CB_DOMAIN_DRIVER_API && (strstr(name, "Memcpy") || strstr(name, "Memset"));
    end_line(is_plain ? call->functionParams : "", is_plain ? 32 : 1, is_launch ? call->symbolName : NULL);
}

static void on_request(uint8_t **buffer, size_t *bytes, size_t *records) {
    *buffer = calloc(*bytes = 1 << 20, 1);
    *records = 0;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t valid) {
    CUpti_Activity *record = NULL, *next;
    cuptiActivityGetNextRecord(buffer, valid, &record);
    for (; record; record = next) {
        next = record;
        if (cuptiActivityGetNextRecord(buffer, valid, &next)) next = NULL;
        int is_kernel = record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
        fprintf(tape, "R %zu 0 0 0 0 ", is_kernel ? offsetof(CUpti_ActivityKernel9, name) : 0);
        end_line(record, (next ? (uint8_t *)next : buffer + valid) - (uint8_t *)record,
                 is_kernel ? ((CUpti_ActivityKernel9 *)record)->name : NULL);
    }
}

static void finish(void) { cuptiActivityFlushAll(1); }

int InitializeInjection(void) {
    CUpti_SubscriberHandle subscriber;
    tape = fopen(getenv("TAPE"), "w");
    cuptiSubscribe(&subscriber, on_callback, NULL);
    cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED);
    cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
    cuptiActivityRegisterCallbacks(on_request, on_complete);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMCPY);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMSET);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_MEMORY2);
    return !atexit(finish);
}
