// Walks all the counters of the first device that launches, a few for each dispatch, and checks
// that each yields exactly the instances that it advertised. BATCH says how many; four by default.
#include <pthread.h>

#include "tool.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { KernscopeName name; uint32_t instances, seen, misplaced; } *all;
static size_t count, tried;
static uint32_t device;

static KernscopeProfile choose(const KernscopeKernelRecord *kernel, void *data) {
    KernscopeCounterInfo info = {.size = sizeof info};
    KernscopeProfile profile = 0;
    const char *names[256];
    size_t chosen = 0, batch = getenv("BATCH") ? atoi(getenv("BATCH")) : 4;
    pthread_mutex_lock(&lock);
    if (!all)
        for (device = kernel->device; !kernscope_counter_at(device, count, &info) && !*info.expression; count++) {
            all = realloc(all, (count + 1) * sizeof *all);
            all[count] = (__typeof__(*all)){info.name, info.instances};
        }
    while (kernel->device == device && tried < count && chosen < batch && chosen < 256) names[chosen++] = all[tried++].name;
    pthread_mutex_unlock(&lock);
    kernscope_profile_create(device, names, chosen, &profile);
    return profile;
}

static void on_value(const KernscopeHeader *record, KernscopePhase phase, uint64_t *slot, void *data) {
    const KernscopeCounterRecord *value = (const KernscopeCounterRecord *)record;
    pthread_mutex_lock(&lock);
    // Equal names have equal addresses.
    for (size_t i = 0; i < tried; i++)
        if (all[i].name == value->name) all[i].misplaced += value->instance != all[i].seen++;
    pthread_mutex_unlock(&lock);
}

static KernscopeStatus initialize(KernscopeTool tool, void *data) {
    KernscopeContext context;
    TRY(kernscope_context_create(tool, &context));
    TRY(kernscope_context_count_dispatches(context, choose, on_value, 0, NULL));
    return kernscope_context_start(context);
}

static void finalize(KernscopeTool tool, void *data) {
    size_t exact = 0, missing = 0;
    for (size_t i = 0; i < tried; i++) {
        exact += all[i].seen == all[i].instances && !all[i].misplaced;
        missing += !all[i].seen;
    }
    fprintf(stderr, "counters: %zu of %zu tried, %zu exact, %zu with no value, %zu wrong\n", tried, count, exact, missing, tried - exact - missing);
}

TOOL("counters")
