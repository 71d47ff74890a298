// Gives each call and each launch a pointer as its id, and checks what the SDK promises of them:
// each is seen exactly once, and each correlation id retires once, after its last record.
#include <pthread.h>

#include "tool.h"

typedef struct Given {
    KernscopeKind kind;
    uint64_t correlation_id, uses, retirements;
    struct Given *next;
} Given;

enum { BUCKETS = 1 << 16 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Given *by_id[BUCKETS];
static uint64_t errors;

static bool on_request(const KernscopeRequest *request, uint64_t *external_id, void *data) {
    Given *given = malloc(sizeof *given), **bucket = by_id + request->correlation_id % BUCKETS;
    if (!given) return false;
    pthread_mutex_lock(&lock);
    *given = (Given){request->kind, request->correlation_id, .next = *bucket};
    *bucket = given;
    pthread_mutex_unlock(&lock);
    *external_id = (uintptr_t)given;
    return true;
}

static void check(const KernscopeHeader *record) {
    if (record->kind == KERNSCOPE_KIND_RETIREMENT) {
        for (Given *given = by_id[record->correlation_id % BUCKETS]; given; given = given->next)
            given->retirements += given->correlation_id == record->correlation_id;
        return;
    }
    Given *given = (Given *)(uintptr_t)record->external_id;
    if (!given || given->kind != record->kind || given->correlation_id != record->correlation_id || given->retirements) errors++;
    // The nodes of a graph share the id of their launch.
    else if (record->kind == KERNSCOPE_KIND_KERNEL && ((const KernscopeKernelRecord *)record)->graph) given->uses = 1;
    else given->uses++;
}

static void on_batch(KernscopeBuffer from, const KernscopeHeader *const *records, size_t count, uint64_t dropped, void *data) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) check(records[i]);
    pthread_mutex_unlock(&lock);
}

static KernscopeStatus initialize(KernscopeTool tool, void *data) {
    KernscopeKind kinds[] = {KERNSCOPE_KIND_CALL, KERNSCOPE_KIND_KERNEL, KERNSCOPE_KIND_RETIREMENT};
    KernscopeContext context;
    KernscopeBuffer buffer;
    TRY(kernscope_context_create(tool, &context));
    TRY(kernscope_buffer_create(tool, 1 << 14, 1 << 13, KERNSCOPE_POLICY_LOSSLESS, on_batch, NULL, &buffer));
    for (int i = 0; i < 3; i++) TRY(kernscope_context_trace_buffered(context, kinds[i], NULL, buffer));
    TRY(kernscope_context_request_external_ids(context, 1 << kinds[0] | 1 << kinds[1], on_request, NULL));
    return kernscope_context_start(context);
}

static void finalize(KernscopeTool tool, void *data) {
    uint64_t ids = 0, launches = 0;
    for (int i = 0; i < BUCKETS; i++)
        for (Given *given = by_id[i]; given; given = given->next, ids++) {
            // A launch that fails, or that goes into a graph, has no kernel.
            errors += given->uses > 1 || (!given->uses && given->kind == KERNSCOPE_KIND_CALL) || given->retirements != 1;
            launches += given->kind == KERNSCOPE_KIND_KERNEL && given->uses == 1;
        }
    fprintf(stderr, "external: %" PRIu64 " launches seen once, %" PRIu64 " errors, %" PRIu64 " ids\n", launches, errors, ids);
}

TOOL("external")
