// `faults NAME` runs 20 steps with that fault planted, and `faults NAME fixed` runs its twin.
// It prints the nanoseconds that the planted code took on the host.
#include "cl.h"
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

enum { STEPS = 20, BIG = 32 << 20, ROUNDS = 8000000 };
static cl_command_queue queue;
static cl_kernel work, reduce;
static long long planted_ns;

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}
#define PLANT(code) do { long long start = now(); code; planted_ns += now() - start; } while (0)
#define IS(name) (!strcmp(fault, name))

static void run(cl_command_queue on, cl_kernel kernel, int number) {
    CHECK(clSetKernelArg(kernel, 1, sizeof number, &number));
    launch(on, kernel, 1);
}

static void upload(cl_mem to, size_t bytes) {
    static char host[BIG];
    CHECK(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, bytes, host, 0, NULL, NULL));
}

static void build(void) {
    cl_program again = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    CHECK(clBuildProgram(again, 1, &device, "", NULL, NULL));
}

static void step(const char *fault, int is_fixed, int number, cl_mem input) {
    static char host[BIG];
    if (IS("launch_bound") && !is_fixed) {
        for (int i = 0; i < 50; i++) {
            run(queue, work, 1);
            PLANT(while (now() < start + 100000) {});
        }
        return;
    }
    run(queue, work, ROUNDS);
    if (IS("blocking_sync")) {
        if (!is_fixed) CHECK(clFinish(queue));
        PLANT(usleep(3000));
    } else if (IS("input_starved")) {
        if (!is_fixed) PLANT(usleep(60000));
        upload(input, 1 << 16);
    } else if (IS("pageable_copies")) {
        if (!is_fixed) upload(input, BIG);
    } else if (IS("tiny_copies")) {
        for (int i = 0; i < (is_fixed ? 1 : 2000); i++) upload(input, is_fixed ? 32000 : 16);
    } else if (IS("allocation_churn") && !is_fixed) {
        CHECK(clFinish(queue));
        PLANT(clReleaseMemObject(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, BIG, host, NULL)));
    } else if (IS("memory_leak")) {
        cl_mem scratch = clCreateBuffer(context, 0, 1 << 20, NULL, NULL);
        if (is_fixed) clReleaseMemObject(scratch);
        CHECK(clFinish(queue));
    } else if (IS("memory_peak") && !number) {
        cl_ulong capacity;
        CHECK(clGetDeviceInfo(device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof capacity, &capacity, NULL));
        for (int i = 0; i < (is_fixed ? 5 : 19); i++) clCreateBuffer(context, 0, capacity / 20, NULL, NULL);
    } else if (IS("compilation") && !is_fixed && number % 5 == 1) {
        CHECK(clFinish(queue));
        PLANT(build());
    }
}

int main(int count, char **words) {
    const char *fault = words[1];
    int is_fixed = count > 2, is_job = IS("straggler") || IS("exposed_communication"), rank = 0;
    int *arrivals = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (IS("straggler")) setenv("RANK", (rank = !fork()) ? "1" : "0", 1);
    // The second kernel is a collective: it waits in shared memory until all ranks have come.
    SOURCE = "kernel void work(global uint *x, int n) { uint v = x[0]; while (n--) v = v * v + 1; x[1] = v; }\n"
             "kernel void nccl_AllReduce(global volatile int *x, int n) { atomic_inc(x); while (x[0] < n) {}\n"
             "  uint v = x[2]; for (int i = 0; i < 2000000; i++) v = v * v + 1; x[1] = v; }";
    set_up();
    queue = new_queue();
    cl_command_queue side = new_queue();
    cl_mem input = clCreateBuffer(context, 0, BIG, NULL, NULL);
    work = new_kernel("work", new_buffer(64));
    reduce = new_kernel("nccl_AllReduce", clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 64, arrivals, NULL));
    for (int number = 0; number < STEPS; number++) {
        if (IS("straggler") && rank == (is_fixed ? number % 2 : 1)) PLANT(usleep(40000));
        step(fault, is_fixed, number, input);
        if (!is_job) continue;
        run(is_fixed && !IS("straggler") ? side : queue, reduce, (number + 1) * (1 + IS("straggler")));
        CHECK(clFinish(side));
        CHECK(clFinish(queue));
    }
    CHECK(clFinish(queue));
    if (planted_ns) printf("%lld\n", planted_ns);
    wait(NULL);
}
