// An ordinary HSA program. Twice over it starts the runtime, copies, and has two threads each
// dispatch 50 kernels of the code object that its argument names.
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OK(call) do { hsa_status_t s = (call); if (s) printf("%s: %#x\n", #call, s), exit(1); } while (0)

enum { BYTES = 1 << 20 };
static hsa_agent_t agents[2];
static hsa_amd_memory_pool_t pools[2];
static uint64_t kernel, *arguments;

static hsa_status_t take_pool(hsa_amd_memory_pool_t pool, void *first) {
    if (!*(uint64_t *)first) *(uint64_t *)first = pool.handle;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t take_agent(hsa_agent_t agent, void *unused) {
    hsa_device_type_t type;
    OK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type > HSA_DEVICE_TYPE_GPU || agents[type].handle) return HSA_STATUS_SUCCESS;
    agents[type] = agent;
    return hsa_amd_agent_iterate_memory_pools(agent, take_pool, pools + type);
}

static void await(hsa_signal_t signal) {
    while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {}
}

static void *dispatch(void *unused) {
    hsa_queue_t *queue;
    hsa_signal_t done;
    hsa_amd_profiling_dispatch_time_t time;
    OK(hsa_queue_create(agents[1], 256, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, UINT32_MAX, UINT32_MAX, &queue));
    OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
    OK(hsa_signal_create(5, 0, NULL, &done));
    for (int i = 1; i <= 50; i++) {
        uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
        hsa_kernel_dispatch_packet_t *packet = (hsa_kernel_dispatch_packet_t *)queue->base_address + index;
        *packet = (hsa_kernel_dispatch_packet_t){HSA_PACKET_TYPE_INVALID, 1, 64, 1, 1, 0, 64 * i, 1, 1, .kernel_object = kernel,
                                                 .kernarg_address = arguments, .completion_signal = {i % 10 ? 0 : done.handle}};
        __atomic_store_n(&packet->header, HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
        hsa_signal_store_screlease(queue->doorbell_signal, index);
    }
    await(done);
    OK(hsa_amd_profiling_get_dispatch_time(agents[1], done, &time));
    printf("%lu\n", time.end - time.start);
    OK(hsa_queue_destroy(queue));
    return unused;
}

static void run(const char *path) {
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;
    hsa_executable_symbol_t symbol;
    hsa_signal_t copied;
    pthread_t threads[2];
    void *device;
    memset(agents, 0, sizeof agents), memset(pools, 0, sizeof pools);
    OK(hsa_init());
    OK(hsa_iterate_agents(take_agent, NULL));
    OK(hsa_code_object_reader_create_from_file(open(path, O_RDONLY), &reader));
    OK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
    OK(hsa_executable_load_agent_code_object(executable, agents[1], reader, NULL, NULL));
    OK(hsa_executable_freeze(executable, NULL));
    OK(hsa_executable_get_symbol_by_name(executable, "_Z5scalePff.kd", agents + 1, &symbol));
    OK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
    OK(hsa_amd_memory_pool_allocate(pools[0], BYTES, 0, (void **)&arguments));
    OK(hsa_amd_memory_pool_allocate(pools[1], BYTES, 0, &device));
    OK(hsa_amd_agents_allow_access(1, agents + 1, NULL, arguments));
    OK(hsa_signal_create(1, 0, NULL, &copied));
    OK(hsa_amd_memory_async_copy(device, agents[1], arguments, agents[0], BYTES, 0, NULL, copied));
    await(copied);
    OK(hsa_amd_memory_fill(device, 7, 1024));
    arguments[0] = (uint64_t)device;
    for (int i = 0; i < 2; i++) pthread_create(threads + i, NULL, dispatch, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    OK(hsa_amd_memory_pool_free(device));
    OK(hsa_executable_destroy(executable));
    OK(hsa_shut_down());
}

int main(int count, char **words) {
    run(words[1]);
    run(words[1]);
}
