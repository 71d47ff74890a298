// Runs the steps that its arguments name, such as `launch=100 finish exit=3`.
#include "cl.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

static cl_command_queue queue;
static cl_kernel add;
static cl_mem counter;

static void prepare(void) {
    if (queue) return;
    set_up();
    queue = new_queue();
    counter = new_buffer(64);
    add = new_kernel("add", counter);
}

static int launched(void) {
    int value;
    CHECK(clEnqueueReadBuffer(queue, counter, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}

static unsigned long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void *launch_one(void *unused) {
    launch(queue, add, 1);
    return unused;
}

static void *launch_many(void *count) {
    cl_command_queue own = new_queue();
    launch(own, add, (long)count);
    CHECK(clFinish(own));
    return NULL;
}

static void short_threads(long count) {
    for (pthread_t thread; count--; pthread_join(thread, NULL)) pthread_create(&thread, NULL, launch_one, NULL);
}

// Forks children that make a traced call, while four threads launch.
static void fork_among_threads(long count) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(threads + i, NULL, launch_many, (void *)2000);
    for (int status; count--;) {
        if (!fork()) _exit(clFinish(NULL) != CL_INVALID_COMMAND_QUEUE);
        wait(&status);
        CHECK(status);
    }
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

// Launches 20 kernels a round. After each it prints how many have finished, and the time.
static void rounds(long count, const char *until) {
    for (long done = 20; count-- && (!until || access(until, F_OK)); done += 20) {
        launch(queue, add, 20);
        CHECK(clFinish(queue));
        printf("%ld %llu\n", done, now());
        usleep(1000);
    }
}

// For so many milliseconds, bursts of launches and rests of random lengths.
static void bursts(long ms) {
    srand(getpid());
    for (unsigned long long end = now() + ms * 1000000; now() < end; usleep(rand() % 60000)) {
        for (int left = rand() % 50; left--; clFinish(queue)) launch(queue, add, 20);
    }
}

// Kernscope's markers, from the library that the loader has brought in.
static void *marker_function(const char *name) {
    return dlsym(dlopen("libkernscope.so", RTLD_LAZY | RTLD_NOLOAD), name);
}

// Steps that need no device.
static int host_step(const char *name, const char *text, long number, char **rest) {
    int status;
    if (!strcmp(name, "exit")) exit(number);
    else if (!strcmp(name, "_exit")) _exit(number);
    else if (!strcmp(name, "raise")) raise(number);
    else if (!strcmp(name, "sleep")) usleep(number * 1000);
    else if (!strcmp(name, "say")) puts(text);
    else if (!strcmp(name, "pid")) printf("%d\n", getpid());
    else if (!strcmp(name, "await")) while (access(text, F_OK)) usleep(2000);
    else if (!strcmp(name, "platforms")) CHECK(clGetPlatformIDs(1, &platform, NULL));
    else if (!strcmp(name, "close")) for (int fd = 3; fd < 1024; fd++) close(fd);
    else if (!strcmp(name, "exec")) *rest = "steps", execv("/proc/self/exe", rest);
    else if (!strcmp(name, "daemon")) { if (fork()) exit(0); }
    else if (!strcmp(name, "workers")) {
        // Each worker runs the rest of the steps, four at a time.
        for (long i = 0; i < number; i++) {
            if (!fork()) return 1;
            if (i >= 3 && wait(&status) > 0) CHECK(status);
        }
        while (wait(&status) > 0) CHECK(status);
        exit(0);
    } else return 0;
    return 1;
}

static void device_step(const char *name, const char *text, long number) {
    prepare();
    if (!strcmp(name, "launch")) launch(queue, add, number);
    else if (!strcmp(name, "empty")) launch(queue, new_kernel("empty", NULL), number);
    else if (!strcmp(name, "finish")) CHECK(clFinish(queue));
    else if (!strcmp(name, "count")) printf("%d\n", launched());
    else if (!strcmp(name, "spin")) launch(queue, new_kernel("spin", new_buffer(64)), 1);
    else if (!strcmp(name, "threads")) short_threads(number);
    else if (!strcmp(name, "forks")) fork_among_threads(number);
    else if (!strcmp(name, "rounds")) rounds(number, NULL);
    else if (!strcmp(name, "bursts")) bursts(number);
    else if (!strcmp(name, "until")) rounds(-1, text);
    else if (!strcmp(name, "push")) ((int (*)(const char *, size_t))marker_function("kernscope_range_push"))(text, strlen(text));
    else if (!strcmp(name, "pop")) ((int (*)(void))marker_function("kernscope_range_pop"))();
    else if (!strcmp(name, "pause")) ((int (*)(void))marker_function("kernscope_pause"))();
    else if (!strcmp(name, "resume")) ((int (*)(void))marker_function("kernscope_resume"))();
    else if (!strcmp(name, "parallel")) fork_among_threads(0);
    else if (!strcmp(name, "gate")) {
        cl_event never = clCreateUserEvent(context, NULL);
        CHECK(clEnqueueBarrierWithWaitList(queue, 1, &never, NULL));
    } else CHECK(strcmp(name, "prepare"));
}

int main(int count, char **steps) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < count; i++) {
        char *text = strdup(steps[i]), *name = strsep(&text, "=");
        long number = text ? atol(text) : 0;
        if (!host_step(name, text, number, steps + i)) device_step(name, text, number);
    }
}
