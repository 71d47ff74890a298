"""Runs kernels in a worker of each start method, and then in the parent."""

import multiprocessing

SOURCE = "kernel void add(global int *x) { x[0]++; }"


def work(launches: int) -> None:
    import numpy
    import pyopencl as cl

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    total = numpy.zeros(1, numpy.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=total)
    add = cl.Program(context, SOURCE).build().add
    for _ in range(launches):
        add(queue, (1,), None, buffer)
    queue.finish()
    cl.enqueue_copy(queue, total, buffer)
    print(total[0], queue.properties, flush=True)


if __name__ == "__main__":
    for method in ["fork", "forkserver", "spawn"]:
        worker = multiprocessing.get_context(method).Process(target=work, args=[100])
        worker.start()
        worker.join()
    work(400)
