// A stand-in for CUPTI that plays a tape of record.c. It is built as a library, which stands for
// CUPTI, and with -DDRIVER as a program, which loads a tool as the driver does and starts the tape.
// It prints when kernel records go on and off, and when it is taken out. A line `S` sleeps,
// and a line `P` prints its name.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#ifdef DRIVER
int main(int count, char **words) {
    void *tool = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), *cupti = dlopen(getenv("KERNSCOPE_CUPTI"), RTLD_NOW);
    ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    if (cupti) ((void (*)(const char *))dlsym(cupti, "play"))(words[1]);
}
#else
#include <cupti.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OK(name, ...) CUptiResult name(__VA_ARGS__) { return CUPTI_SUCCESS; }
#define GIVES(name, value, ...) CUptiResult name(__VA_ARGS__) { *result = (value); return CUPTI_SUCCESS; }

static CUpti_CallbackFunc callback;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char is_on[8][4096];
static size_t lengths[256];

static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

OK(cuptiUnsubscribe, CUpti_SubscriberHandle subscriber)
OK(cuptiSetThreadIdType, CUpti_ActivityThreadIdType type)
OK(cuptiActivityRegisterTimestampCallback, CUpti_TimestampCallbackFunc clock)
OK(cuptiActivitySetAttribute, CUpti_ActivityAttribute attribute, size_t *size, void *value)
OK(cuptiActivityFlushAll, uint32_t flags)
GIVES(cuptiGetVersion, setting("VERSION", CUPTI_API_VERSION), uint32_t *result)
GIVES(cuptiGetResultString, "an error", CUptiResult status, const char **result)
GIVES(cuptiActivityGetNumDroppedRecords, setting("DROPPED", 0), CUcontext context, uint32_t stream, size_t *result)
GIVES(cuptiGetDeviceId, 0, CUcontext context, uint32_t *result)
GIVES(cuptiGetStreamIdEx, 0, CUcontext context, CUstream stream, uint8_t is_per_thread, uint32_t *result)
GIVES(cuptiGetGraphNodeId, (uint64_t)node, CUgraphNode node, uint64_t *result)

static CUptiResult say(CUpti_ActivityKind kind, const char *word) {
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) puts(word);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return say(kind, "on"); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return say(kind, "off"); }

CUptiResult cuptiFinalize(void) {
    callback = NULL;
    return say(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, "out");
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc function, void *data) {
    if (setting("TAKEN", 0)) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    sleep(setting("BUSY", 0));
    callback = function;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    is_on[domain][id] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc first, CUpti_BuffersCallbackCompleteFunc second) {
    request = first, complete = second;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t valid, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + lengths[(*record)->kind] : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

void play(const char *path) {
    FILE *tape = fopen(path, "r");
    char letter, hex[1024], name[1024];
    unsigned id, domain, site, correlation;
    int status;
    uint8_t *buffer = NULL;
    size_t size, used = 0, most;
    while (fscanf(tape, " %c %u %u %u %u %d %1023s %1023s", &letter, &id, &domain, &site, &correlation, &status, hex, name) == 8) {
        uint64_t words[64] = {0};
        size_t length = strlen(hex) / 2;
        for (size_t i = 0; i < length; i++) sscanf(hex + 2 * i, "%2hhx", (uint8_t *)words + i);
        if (letter == 'S') usleep(1000 * id);
        if (letter == 'P') puts(name);
        if (!callback) continue;
        if (letter == 'C' && is_on[domain][id]) {
            CUpti_CallbackData call = {site, .functionParams = words, .functionReturnValue = &status, .symbolName = name, .correlationId = correlation};
            // Kernels are told apart by their handle, which is a launch's first argument.
            if (*name != '-') words[0] = strlen(name);
            callback(NULL, domain, id, &call);
        } else if (letter == 'N') {
            CUpti_GraphData nodes = {.node = (CUgraphNode)words[0], .originalNode = (CUgraphNode)words[1]};
            callback(NULL, CUPTI_CB_DOMAIN_RESOURCE, id, &(CUpti_ResourceData){.resourceDescriptor = &nodes});
        } else if (letter == 'R' && !setting("NO_RECORDS", 0)) {
            if (!buffer) request(&buffer, &size, &most);
            if (id) words[id / 8] = (uint64_t)strdup(name);
            memcpy(buffer + used, words, length);
            used += lengths[(uint32_t)words[0]] = length;
        }
    }
    if (buffer) complete(NULL, 0, buffer, size, used);
}
#endif
