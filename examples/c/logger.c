// Logs finished activities in Unix time, as Kineto does with those of its back end.
#include "tool.h"

static KernscopeContext sink;
static uint64_t started_ns, kernels, linked;

static void log_activity(const KernscopeActivity *it, void *data) {
    kernels += it->kind == KERNSCOPE_KIND_KERNEL;
    linked += it->kind == KERNSCOPE_KIND_KERNEL && it->flow == KERNSCOPE_FLOW_END;
    fprintf(stderr, "%" PRIu64 " %s %s id=%" PRIu64, it->start_ns, kernscope_kind_name(it->kind), it->name, it->correlation_id);
    if (it->work_kind == KERNSCOPE_KIND_KERNEL) fprintf(stderr, " kernel=%s grid=%" PRIu64 "\n", it->kernel_name, it->grid[0]);
    else fprintf(stderr, " bytes=%" PRIu64 "\n", it->bytes);
}

static KernscopeStatus initialize(KernscopeTool tool, void *data) {
    const char *noise[] = {"cudaGetDevice", "cudaGetLastError", "clSetKernelArg"};
    uint32_t ignored[3];
    for (int i = 0; i < 3; i++) TRY(kernscope_operation_from_name(KERNSCOPE_KIND_CALL, noise[i], ignored + i));
    KernscopeFilter calls = {.size = sizeof calls, .excluded_operations = ignored, .excluded_operation_count = 3};
    TRY(kernscope_sink_create(tool, &calls, &sink));
    started_ns = kernscope_wall_ns(kernscope_now_ns());
    return kernscope_context_start(sink);
}

static void finalize(KernscopeTool tool, void *data) {
    kernscope_sink_drain(sink, started_ns, UINT64_MAX, log_activity, NULL);
    fprintf(stderr, "logger: %" PRIu64 " kernels, %" PRIu64 " with a flow\n", kernels, linked);
}

TOOL("logger")
