// Uses each sort of command once, and prints all that a tracer might disturb.
#include "cl.h"
#include <CL/cl_ext.h>

static void show_queue(cl_command_queue queue) {
    cl_ulong bits = 9, list[8] = {0};
    size_t size = 99;
    cl_uint references;
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof bits, &bits, NULL);
    int status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
    clGetCommandQueueInfo(queue, CL_QUEUE_REFERENCE_COUNT, sizeof references, &references, NULL);
    printf("queue %lu, list %d %zu %lx %lx, references %u\n", bits, status, size, list[0], list[1], references);
}

// The command waits for a user event, so that the driver's own references to it stand still.
static void show_event(cl_command_queue queue, cl_kernel kernel) {
    cl_event gate = clCreateUserEvent(context, NULL), event;
    cl_uint references;
    cl_ulong time;
    CHECK(clEnqueueTask(queue, kernel, 1, &gate, &event));
    clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof references, &references, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    CHECK(clWaitForEvents(1, &event));
    int status = clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL);
    printf("event references %u, profiling %d\n", references, status);
    clReleaseEvent(event);
    clReleaseEvent(gate);
}

static void queues(void) {
    cl_queue_properties unordered[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, 0};
    cl_command_queue all[] = {
        new_queue(),
        clCreateCommandQueueWithProperties(context, device, unordered, NULL),
        clCreateCommandQueue(context, device, 0, NULL),
        clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL),
    };
    for (int i = 0; i < 4; i++) {
        show_queue(all[i]);
        show_event(all[i], new_kernel("empty", NULL));
    }
}

static void buffers(cl_command_queue queue) {
    int host[256] = {0}, seven = 7;
    size_t items[] = {64, 2}, block[] = {16, 1}, zero[3] = {0}, region[] = {16, 4, 1};
    cl_mem a = new_buffer(1024), b = new_buffer(2048);
    CHECK(clEnqueueWriteBuffer(queue, a, CL_FALSE, 0, 1024, host, 0, NULL, NULL));
    CHECK(clEnqueueFillBuffer(queue, a, &seven, 4, 0, 512, 0, NULL, NULL));
    CHECK(clEnqueueNDRangeKernel(queue, new_kernel("add", a), 2, NULL, items, NULL, 0, NULL, NULL));
    cl_kernel tile = new_kernel("tile", b);
    for (size_t bytes = 256; bytes <= 512; bytes *= 2) {
        clSetKernelArg(tile, 1, bytes, NULL);
        CHECK(clEnqueueNDRangeKernel(queue, tile, 2, NULL, items, block, 0, NULL, NULL));
    }
    CHECK(clEnqueueCopyBuffer(queue, a, b, 0, 0, 256, 0, NULL, NULL));
    CHECK(clEnqueueReadBufferRect(queue, b, CL_TRUE, zero, zero, region, 0, 0, 0, 0, host, 0, NULL, NULL));
    int *mapped = clEnqueueMapBuffer(queue, b, CL_TRUE, CL_MAP_READ, 0, 128, 0, NULL, NULL, NULL);
    printf("results %d %d\n", host[0], mapped[1]);
    CHECK(clEnqueueUnmapMemObject(queue, b, mapped, 0, NULL, NULL));
    printf("bad launch %d\n", clEnqueueNDRangeKernel(queue, tile, 7, NULL, items, block, 0, NULL, NULL));
    printf("no queue %d\n", clEnqueueTask(NULL, tile, 0, NULL, NULL));
    CHECK(clFinish(queue));

    cl_buffer_region half = {0, 512};
    cl_mem part = clCreateSubBuffer(a, 0, CL_BUFFER_CREATE_TYPE_REGION, &half, NULL);
    clRetainMemObject(b);
    clReleaseMemObject(a);
    clReleaseMemObject(b);
    clReleaseMemObject(b);
    clReleaseMemObject(part);
}

static void images_and_shared_memory(cl_command_queue queue) {
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 8, .image_height = 8};
    cl_mem image = clCreateImage(context, 0, &format, &shape, NULL, NULL);
    size_t zero[3] = {0}, region[] = {8, 3, 1};
    char host[256] = {0}, *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 4096, 0);
    CHECK(clEnqueueWriteImage(queue, image, CL_TRUE, zero, region, 0, 0, host, 0, NULL, NULL));
    CHECK(clEnqueueSVMMemcpy(queue, CL_TRUE, host, shared + 8, 200, 0, NULL, NULL));
    CHECK(clFinish(queue));
    clSVMFree(context, shared);
    clReleaseMemObject(image);
}

static void command_buffer(cl_command_queue queue) {
    void *(*create)(cl_uint, cl_command_queue *, void *, cl_int *) =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandBufferKHR");
    cl_int (*finalize)(void *) = clGetExtensionFunctionAddressForPlatform(platform, "clFinalizeCommandBufferKHR");
    cl_int (*enqueue)(cl_uint, void *, void *, cl_uint, void *, void *) =
        clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCommandBufferKHR");
    void *buffer = create(1, &queue, NULL, NULL);
    CHECK(finalize(buffer));
    CHECK(enqueue(0, NULL, buffer, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

int main(void) {
    set_up();
    queues();
    cl_command_queue queue = new_queue();
    buffers(queue);
    images_and_shared_memory(queue);
    command_buffer(queue);

    char *options = strdup("-DGONE=1");
    cl_program second = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    CHECK(clBuildProgram(second, 0, NULL, options, NULL, NULL));
    memset(options, 'x', 8);
    free(options);
    clReleaseProgram(second);
}
