// What the OpenCL test programs share.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(call)                                                          \
    do {                                                                     \
        int status_ = (call);                                                \
        if (status_) {                                                       \
            fprintf(stderr, "line %d: status %d\n", __LINE__, status_);      \
            _exit(99);                                                       \
        }                                                                    \
    } while (0)

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_program program;

static const char *SOURCE =
    "kernel void empty() {}\n"
    "kernel void add(global int *x) { atomic_inc(x + get_global_id(0)); }\n"
    "kernel void tile(global int *x, local int *t) { t[get_local_id(0)] = 1; x[0] = t[0]; }\n"
    "kernel void spin(global volatile int *x) { while (x[0] >= 0) x[1]++; }\n";

static inline void set_up(void) {
    CHECK(clGetPlatformIDs(1, &platform, NULL));
    CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

static inline cl_command_queue new_queue(void) {
    return clCreateCommandQueueWithProperties(context, device, NULL, NULL);
}

static inline cl_mem new_buffer(size_t bytes) {
    static int zeros[1 << 14];
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, zeros, NULL);
}

// A kernel, with `buffer` as its first argument unless that is null.
static inline cl_kernel new_kernel(const char *name, cl_mem buffer) {
    cl_kernel kernel = clCreateKernel(program, name, NULL);
    if (buffer) CHECK(clSetKernelArg(kernel, 0, sizeof buffer, &buffer));
    return kernel;
}

static inline void launch(cl_command_queue queue, cl_kernel kernel, long count) {
    size_t one = 1;
    while (count-- > 0) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
}
