// CUPTI's floor: the driver loads this, and it throws kernel records away unread.
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CONCURRENT_KERNEL = 10 };

// Buffers are reused, since touching new pages costs more than writing records.
static void *_Atomic spare[4];

static void request(void **buffer, size_t *bytes, size_t *records) {
    *buffer = NULL;
    *bytes = 4 << 20;
    for (int i = 0; i < 4 && !*buffer; i++) *buffer = atomic_exchange(spare + i, NULL);
    if (!*buffer) *buffer = malloc(*bytes);
    *records = 0;
}

static void complete(void *context, unsigned stream, void *buffer, size_t bytes, size_t valid) {
    for (int i = 0; i < 4 && buffer; i++) buffer = atomic_exchange(spare + i, buffer);
    free(buffer);
}

int InitializeInjection(void) {
    void *cupti = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD) ?: dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD);
    int (*use)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
    if (!cupti || use(request, complete) || enable(CONCURRENT_KERNEL)) abort();
    return 1;
}
