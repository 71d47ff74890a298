"""Kernel launches through pyopencl."""

import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, "kernel void nothing() {}").build().nothing


def launch(count):
    for _ in range(count):
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
    queue.finish()
