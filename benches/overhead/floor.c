// CUPTI's floor: the least that any tracer on it pays. Records are thrown away unread.
//
// run.py has the driver load this library, and paired.py calls floor_start and floor_stop.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

enum { BUFFER_BYTES = 4 << 20, SPARE_BUFFERS = 4 };

// These numbers are CUPTI's.
enum { KIND_CONCURRENT_KERNEL = 10, DOMAIN_DRIVER = 1, FLUSH_FORCED = 1 };
enum { CALL_LAUNCH_KERNEL = 307, CALL_LAUNCH_KERNEL_EX = 652, CALL_GRAPH_LAUNCH = 514 };

static struct {
    int (*register_buffers)(void *, void *);
    int (*enable)(int);
    int (*subscribe)(void **, void *, void *);
    int (*enable_callback)(uint32_t, void *, int, uint32_t);
    int (*flush)(uint32_t);
    int (*finalize)(void);
} cupti;

// Buffers are reused, since touching new pages costs more than writing records.
static void *_Atomic spare[SPARE_BUFFERS];

static void request(void **buffer, size_t *bytes, size_t *records) {
    *buffer = NULL;
    for (int i = 0; i < SPARE_BUFFERS && !*buffer; i++) *buffer = atomic_exchange(spare + i, NULL);
    if (!*buffer) *buffer = calloc(BUFFER_BYTES, 1);

    *bytes = BUFFER_BYTES;
    *records = 0;
}

static void complete(void *context, unsigned stream, void *buffer, size_t bytes, size_t valid) {
    for (int i = 0; i < SPARE_BUFFERS && buffer; i++) buffer = atomic_exchange(spare + i, buffer);
    free(buffer);
}

static void ignore_call(void *data, int domain, uint32_t id, const void *call) {}

static void check(int status) {
    if (status) abort();
}

// This runs before Kernscope can be in the process, which would step aside for these functions.
__attribute__((constructor)) static void find_cupti(void) {
    void *library = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
    if (!library) library = dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
    check(!library);

    cupti.register_buffers = dlsym(library, "cuptiActivityRegisterCallbacks");
    cupti.enable = dlsym(library, "cuptiActivityEnable");
    cupti.subscribe = dlsym(library, "cuptiSubscribe");
    cupti.enable_callback = dlsym(library, "cuptiEnableCallback");
    cupti.flush = dlsym(library, "cuptiActivityFlushAll");
    cupti.finalize = dlsym(library, "cuptiFinalize");
}

// With `reports_launches`, CUPTI also calls an empty function around each launch. A tracer needs
// that to know who launched a kernel.
void floor_start(int reports_launches) {
    if (reports_launches) {
        void *subscriber;
        check(cupti.subscribe(&subscriber, ignore_call, NULL));
        check(cupti.enable_callback(1, subscriber, DOMAIN_DRIVER, CALL_LAUNCH_KERNEL));
        check(cupti.enable_callback(1, subscriber, DOMAIN_DRIVER, CALL_LAUNCH_KERNEL_EX));
        check(cupti.enable_callback(1, subscriber, DOMAIN_DRIVER, CALL_GRAPH_LAUNCH));
    }

    check(cupti.register_buffers(request, complete));
    check(cupti.enable(KIND_CONCURRENT_KERNEL));
}

// The device must be idle, and no other thread may be in CUDA.
void floor_stop(void) {
    check(cupti.flush(FLUSH_FORCED));
    check(cupti.finalize());
}

// Whether CUPTI has a subscriber. If it has none, it is left out of the process, as it was.
int floor_is_cupti_taken(void) {
    void *subscriber;
    if (cupti.subscribe(&subscriber, ignore_call, NULL)) return 1;

    check(cupti.finalize());
    return 0;
}

// The driver calls this. run.py sets the variable for its tracer `floor-launches`.
int InitializeInjection(void) {
    floor_start(getenv("FLOOR_LAUNCHES") != NULL);
    return 1;
}
