need_packages clpeak
need_python pyopencl numpy
