// An ordinary HIP program. On each device, two threads with a stream each copy, fill, launch and
// replay a graph. With a number as its argument, it only times that many cheap calls.
#include <hip/hip_runtime.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define OK(call) do { if (hipError_t e = (call)) printf("%s: %s\n", #call, hipGetErrorName(e)), exit(1); } while (0)

__global__ void scale(float *x, float k) { x[__builtin_amdgcn_workitem_id_x()] *= k; }
__global__ void spill(int *x) {
    volatile int stack[512];
    for (int i = 0; i < 512; i++) stack[i] = x[i];
    x[0] = stack[x[1] & 511];
}

static void work(int device) {
    const size_t count = 1 << 20, bytes = count * sizeof(float);
    std::vector<float> in(count, 3), out(count);
    float *a, *b, *pinned, ms = 0;
    hipStream_t stream;
    hipEvent_t begun, ended;
    hipGraph_t graph;
    hipGraphExec_t executable;
    OK(hipSetDevice(device));
    OK(hipMalloc(&a, bytes));
    OK(hipMalloc(&b, bytes));
    OK(hipHostMalloc(&pinned, bytes));
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    OK(hipEventCreate(&begun));
    OK(hipEventCreate(&ended));
    OK(hipMemcpyAsync(a, in.data(), bytes, hipMemcpyHostToDevice, stream));
    OK(hipMemcpyAsync(b, a, bytes, hipMemcpyDeviceToDevice, stream));
    OK(hipMemcpyAsync(out.data(), b, bytes, hipMemcpyDeviceToHost, stream));
    OK(hipMemsetAsync(a, 0x41, bytes, stream));
    OK(hipEventRecord(begun, stream));
    for (int i = 0; i < 100; i++) scale<<<dim3(4, 2), 64, 512, stream>>>(b, 2);
    spill<<<1, 64, 0, stream>>>((int *)b);
    OK(hipEventRecord(ended, stream));
    OK(hipMemcpyAsync(pinned, a, bytes, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    OK(hipEventElapsedTime(&ms, begun, ended));
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
    for (int i = 0; i < 3; i++) scale<<<1, 64, 0, stream>>>(b, 2);
    OK(hipStreamEndCapture(stream, &graph));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    for (int i = 0; i < 2; i++) OK(hipGraphLaunch(executable, stream));
    OK(hipStreamSynchronize(stream));
    puts(in == out && ((char *)pinned)[bytes - 1] == 0x41 && ms > 0 && ms < 60000 ? "right" : "wrong");
    OK(hipFree(a));
    OK(hipFree(b));
    OK(hipHostFree(pinned));
}

int main(int count, char **words) {
    int devices;
    OK(hipGetDeviceCount(&devices));
    if (count > 1) {
        using clock = std::chrono::steady_clock;
        int calls = atoi(words[1]);
        auto start = clock::now();
        for (int i = 0; i < calls; i++) OK(hipGetDevice(&devices));
        return !printf("%f\n", std::chrono::duration<double, std::nano>(clock::now() - start).count() / calls);
    }
    if (hipCreateChannelDesc(1, 2, 3, 4, hipChannelFormatKindFloat).w != 4 || hipSetDevice(99) != hipErrorInvalidDevice) return 1;
    std::vector<std::thread> threads;
    for (int i = 0; i < 2 * devices; i++) threads.emplace_back(work, i / 2);
    for (auto &thread : threads) thread.join();
}
