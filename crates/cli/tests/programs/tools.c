// Registers tools itself, and uses the SDK well and badly. A wrong status ends it with the line.
#include "cl.h"
#include <kernscope.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>

#define IS(call, status) CHECK((call) != KERNSCOPE_STATUS_##status)
#define ASSERT(condition) CHECK(!(condition))
#define CALL KERNSCOPE_KIND_CALL
#define KERNEL KERNSCOPE_KIND_KERNEL

static KernscopeTool tool;
static KernscopeBuffer buffer;
static KernscopeContext context_of_failure;
static cl_command_queue queue;
static cl_kernel add;
static _Atomic long kernels, calls, retired, dropped, finalized, is_held, is_holding, is_done;
static uint64_t last_external, last_end;

static void on_batch(KernscopeBuffer from, const KernscopeHeader *const *records, size_t count, uint64_t lost, void *data) {
    IS(kernscope_buffer_flush(from), IN_CALLBACK);
    for (is_holding = is_held; is_held;) usleep(100);
    dropped += lost;
    for (size_t i = 0; i < count; i++) {
        calls += records[i]->kind == CALL;
        retired += records[i]->kind == KERNSCOPE_KIND_RETIREMENT;
        if (records[i]->kind == KERNEL) kernels++, last_external = records[i]->external_id, last_end = records[i]->end_ns;
    }
}

static KernscopeContext buffered(KernscopeKind kind, const KernscopeFilter *filter, size_t size, KernscopePolicy policy) {
    KernscopeContext context;
    kernels = calls = retired = dropped = 0;
    IS(kernscope_buffer_create(tool, size, size, policy, on_batch, NULL, &buffer), OK);
    IS(kernscope_context_create(tool, &context), OK);
    IS(kernscope_context_trace_buffered(context, kind, filter, buffer), OK);
    return context;
}

static void run(long count) {
    launch(queue, add, count);
    CHECK(clFinish(queue));
}

static KernscopeStatus succeed(KernscopeTool self, void *data) { return KERNSCOPE_STATUS_OK; }
static KernscopeStatus fail(KernscopeTool self, void *data) {
    IS(kernscope_context_create(self, &context_of_failure), OK);
    return KERNSCOPE_STATUS_UNSUPPORTED;
}
static void finalize(KernscopeTool self, void *data) { finalized++; }

#define CONFIGURE(name, abi, initialize)                                                            \
    static const KernscopeToolConfig *name(const KernscopeSdk *sdk) {                               \
        static const KernscopeToolConfig config = {sizeof config, abi, #name, initialize, finalize}; \
        return &config;                                                                             \
    }
CONFIGURE(good, KERNSCOPE_ABI_VERSION, succeed)
CONFIGURE(other, KERNSCOPE_ABI_VERSION, succeed)
CONFIGURE(newer, KERNSCOPE_ABI_VERSION + 1, succeed)
CONFIGURE(failing, KERNSCOPE_ABI_VERSION, fail)

static void bad_handles_and_sizes(void) {
    KernscopeTool second;
    KernscopeContext context, foreign;
    IS(kernscope_force_configure(good, NULL), ALREADY_CONFIGURED);
    IS(kernscope_force_configure(newer, NULL), VERSION);
    IS(kernscope_force_configure(failing, NULL), TOOL_FAILED);
    IS(kernscope_context_start(context_of_failure), INVALID_HANDLE);
    IS(kernscope_context_start(0), INVALID_HANDLE);
    IS(kernscope_context_start(tool), INVALID_HANDLE);
    IS(kernscope_context_create(tool, NULL), INVALID_ARGUMENT);
    IS(kernscope_buffer_create(tool, 64, 65, 0, on_batch, NULL, &buffer), WATERMARK);
    IS(kernscope_range_pop(), EMPTY_STACK);
    context = buffered(KERNEL, NULL, 4096, KERNSCOPE_POLICY_LOSSLESS);
    IS(kernscope_context_pop_external_id(context, NULL), EMPTY_STACK);
    IS(kernscope_force_configure(other, &second), OK);
    IS(kernscope_context_create(second, &foreign), OK);
    IS(kernscope_context_validate(foreign), NO_SERVICE);
    IS(kernscope_context_trace_buffered(foreign, KERNEL, NULL, buffer), OTHER_TOOL);
    IS(kernscope_tool_finalize(second), OK);
    IS(kernscope_tool_finalize(second), FINALIZED);
    IS(kernscope_context_start(foreign), FINALIZED);
    IS(kernscope_context_start(context), OK);
    IS(kernscope_context_trace_buffered(context, CALL, NULL, buffer), LOCKED);
    IS(kernscope_buffer_destroy(buffer), IN_USE);
    IS(kernscope_context_destroy(context), OK);
    IS(kernscope_context_stop(context), INVALID_HANDLE);
    IS(kernscope_buffer_destroy(buffer), OK);
    IS(kernscope_buffer_flush(buffer), INVALID_HANDLE);
    ASSERT(finalized == 1);
}

static void names_and_devices(void) {
    uint32_t operation, same;
    for (size_t i = 0; !kernscope_operation_at(CALL, i, &operation, NULL); i += 97) {
        IS(kernscope_operation_from_name(CALL, kernscope_operation_name(CALL, operation), &same), OK);
        ASSERT(!strcmp(kernscope_operation_name(CALL, same), kernscope_operation_name(CALL, operation)));
    }
    IS(kernscope_operation_from_name(CALL, "clFinnish", &operation), NOT_FOUND);
    IS(kernscope_domain_status(CALL, KERNSCOPE_DOMAIN_OPENCL), OK);
    IS(kernscope_domain_status(CALL, KERNSCOPE_DOMAIN_CUDA_DRIVER), NOT_LOADED);
    IS(kernscope_domain_status(CALL, KERNSCOPE_DOMAIN_NVTX), UNSUPPORTED);
    KernscopeDevice found = {.size = 8};
    IS(kernscope_device_at(0, &found), INVALID_ARGUMENT);
    found.size = sizeof found;
    IS(kernscope_device_at(0, &found), OK);
    ASSERT(found.platform == KERNSCOPE_PLATFORM_OPENCL && found.compute_units > 0);
    ASSERT(llabs((long long)(kernscope_wall_ns(kernscope_now_ns()) / 1000000000) - time(NULL)) < 60);
}

static void only_what_is_launched_while_started(void) {
    KernscopeContext context = buffered(KERNEL, NULL, 1 << 20, KERNSCOPE_POLICY_LOSSLESS);
    launch(queue, add, 10);
    IS(kernscope_context_start(context), OK);
    IS(kernscope_context_push_external_id(context, 77), OK);
    launch(queue, add, 5);
    IS(kernscope_context_stop(context), OK);
    run(10);
    IS(kernscope_buffer_flush(buffer), OK);
    ASSERT(kernels == 5 && last_external == 77 && last_end <= kernscope_now_ns());
}

static void failed_calls_retire(void) {
    uint32_t finish;
    IS(kernscope_operation_from_name(CALL, "clFinish", &finish), OK);
    KernscopeFilter filter = {.size = sizeof filter, .operations = &finish, .operation_count = 1};
    KernscopeContext context = buffered(CALL, &filter, 1 << 20, KERNSCOPE_POLICY_LOSSLESS);
    IS(kernscope_context_trace_buffered(context, KERNSCOPE_KIND_RETIREMENT, NULL, buffer), OK);
    IS(kernscope_context_start(context), OK);
    ASSERT(clFinish(NULL) != CL_SUCCESS);
    run(3);
    IS(kernscope_buffer_flush(buffer), OK);
    ASSERT(calls == 2 && retired == 2);
    IS(kernscope_context_destroy(context), OK);
}

static void *flush(void *unused) {
    IS(kernscope_buffer_flush(buffer), OK);
    return unused;
}

static void a_stalled_buffer_is_busy_and_counts_its_drops(void) {
    pthread_t thread;
    KernscopeContext context = buffered(KERNEL, NULL, 4096, KERNSCOPE_POLICY_DISCARD);
    IS(kernscope_context_start(context), OK);
    run(1);
    is_held = 1;
    pthread_create(&thread, NULL, flush, NULL);
    while (!is_holding) usleep(100);
    IS(kernscope_buffer_flush(buffer), BUSY);
    run(999);
    is_held = 0;
    pthread_join(thread, NULL);
    flush(NULL);
    ASSERT(dropped > 0 && kernels + dropped == 1000);
    IS(kernscope_context_destroy(context), OK);
}

static void reenter(const KernscopeHeader *record, KernscopePhase phase, uint64_t *slot, void *data) {
    *(long *)data += record->kind == CALL;
    if (record->kind == CALL) CHECK(clFlush(queue));
    flush(NULL);
}

static void callbacks_may_call_and_flush(void) {
    static long seen;
    KernscopeContext context = buffered(KERNEL, NULL, 4096, KERNSCOPE_POLICY_LOSSLESS);
    IS(kernscope_context_trace_callbacks(context, CALL, NULL, reenter, &seen), OK);
    IS(kernscope_context_trace_callbacks(context, KERNSCOPE_KIND_SYMBOL, NULL, reenter, &seen), OK);
    IS(kernscope_context_start(context), OK);
    run(9);
    CHECK(clReleaseKernel(new_kernel("empty", NULL)));
    ASSERT(seen == 24 && kernels == 9);
    IS(kernscope_context_destroy(context), OK);
}

static void *launch_until_done(void *unused) {
    while (!is_done) run(20);
    return unused;
}

static void stopping_under_load(void) {
    pthread_t threads[3];
    KernscopeContext context = buffered(KERNEL, NULL, 4096, KERNSCOPE_POLICY_LOSSLESS);
    for (int i = 0; i < 3; i++) pthread_create(threads + i, NULL, launch_until_done, NULL);
    for (int i = 0; i < 50 || !kernels; i++) {
        IS(kernscope_context_start(context), OK);
        usleep(300);
        IS(kernscope_context_stop(context), OK);
    }
    int status;
    if (!fork()) _exit(kernscope_context_start(context) != KERNSCOPE_STATUS_FINALIZED);
    ASSERT(wait(&status) > 0 && status == 0);
    IS(kernscope_tool_finalize(tool), OK);
    long at_the_end = kernels;
    is_done = 1;
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    ASSERT(kernels == at_the_end && finalized == 2 && kernscope_is_finalized());
}

int main(void) {
    ASSERT(!kernscope_is_initialized());
    IS(kernscope_force_configure(good, &tool), OK);
    ASSERT(kernscope_is_initialized() && !kernscope_is_finalized());
    set_up();
    queue = new_queue();
    add = new_kernel("add", new_buffer(64));
    bad_handles_and_sizes();
    names_and_devices();
    only_what_is_launched_while_started();
    failed_calls_retire();
    a_stalled_buffer_is_busy_and_counts_its_drops();
    callbacks_may_call_and_flush();
    stopping_under_load();
    puts("done");
}
