# A compiler that links against glibc 2.28, so that the wheel runs on older systems than this one.
need_conda "$tools/manylinux" gcc_impl_linux-64=14 sysroot_linux-64=2.28
# It would make each program look for libraries in that folder.
[[ ! -d $tools/manylinux ]] || sed -i 's/-rpath [^ }]*//g' "$tools"/manylinux/lib/gcc/*/*/specs
need_python wheel
