# A compiler that links against glibc 2.28, so that the wheel runs on older systems than this one.
need_conda "$tools/manylinux" gcc_impl_linux-64=14 sysroot_linux-64=2.28 patchelf
need_python wheel auditwheel
