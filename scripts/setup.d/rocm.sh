# AMD's real runtimes, and what it takes to build programs and a stand-in driver for them.
need_packages clang-19 clang-tools-19 lld-19 libdrm-dev
need_python pip
need_conda "$tools/rocm/env" hip-runtime-amd=6.3.3 rocr-runtime=6.3.3 rocm-comgr=6.3.3
if [[ ! -d $tools/rocm/include ]]; then
    # The runtime's package has no HIP headers. This wheel has those of HIP 7.1.
    wheels=$(mktemp -d)
    "$tools/venv/bin/pip" download -q --no-deps -d "$wheels" triton==3.9.0
    python3 -m zipfile -e "$wheels"/triton-*.whl "$wheels"
    ln -s ../env/include/hsa "$wheels/hsa"
    ln -s /usr/include/libdrm "$wheels/drm"
    mkdir "$wheels/include"
    mv "$wheels"/{hsa,drm,triton/backends/amd/include/hip} "$wheels/include"
    mv "$wheels/include" "$tools/rocm/include"
    rm -r "$wheels"
fi
