# PyTorch for the CPU, on the newest Python that stacks are read from.
need_conda "$tools/torch" python=3.14 pytorch-cpu
