#!/usr/bin/env bash
# The wall time of a one-pass set of counters over 1,000 launches, beside ncu. Needs an NVIDIA GPU.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
kernscope=${1:-$root/target/release/kernscope}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
nvcc -arch=native -o "$folder/bounds" "$root/tests/gpu/programs/bounds.cu"
program=("$folder/bounds" tiny 1000)
set=smsp__inst_executed.sum,dram__bytes_read.sum
TIMEFORMAT='untraced %R s'
time "${program[@]}" >/dev/null
TIMEFORMAT='kernscope %R s'
time "$kernscope" record -q -o "$folder/out" --counters $set -- "${program[@]}" >/dev/null
TIMEFORMAT='ncu %R s'
time ncu --clock-control none --metrics $set -o "$folder/ncu" "${program[@]}" >/dev/null
"$kernscope" query "$folder/out" 'SELECT name, count(*) FROM counters GROUP BY 1'
