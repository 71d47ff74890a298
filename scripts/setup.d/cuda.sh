# NVIDIA's headers and CUPTI, from its own wheels. Our copies of its structs, and the metrics that we
# ask for, are tested against each release.
need_python pip
cuda_release() {
    local folder=$tools/cuda/$1 wheels
    [[ -f $folder/lib/libnvperf_host.so ]] && return
    wheels=$(mktemp -d)
    "$tools/venv/bin/pip" download -q --no-deps -d "$wheels" "${@:2}"
    for wheel in "$wheels"/*.whl; do python3 -m zipfile -e "$wheel" "$wheels"; done
    mkdir -p "$wheels/merged/include" "$wheels/merged/lib" "$tools/cuda"
    for include in "$wheels"/nvidia/*/include; do cp -r "$include/." "$wheels/merged/include"; done
    cp "$wheels"/nvidia/*/lib/{libcupti.so.*,libnvperf_host.so} "$wheels/merged/lib"
    rm -rf "$folder"
    mv "$wheels/merged" "$folder"
    rm -r "$wheels"
}
cuda_release 12.4 nvidia-{cuda-cupti,cuda-runtime,cuda-nvcc,nvtx}-cu12==12.4.'*'
cuda_release 12.6 nvidia-{cuda-cupti,cuda-runtime,cuda-nvcc,nvtx}-cu12==12.6.'*'
cuda_release 12.9 nvidia-{cuda-cupti,cuda-runtime,cuda-nvcc,nvtx}-cu12==12.9.'*'
cuda_release 13.0 nvidia-{cuda-cupti,cuda-runtime,cuda-crt,nvtx}==13.0.'*'
cuda_release 13.5 nvidia-{cuda-cupti,cuda-runtime,cuda-crt,nvtx}==13.5.'*'

# Two releases of NVIDIA's driver, whose functions the watch level must be able to wrap.
need_conda "$tools/cuda/driver-575" --no-deps cuda-compat-impl=575
need_conda "$tools/cuda/driver-595" --no-deps cuda-compat-impl=595
