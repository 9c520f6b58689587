#!/usr/bin/env bash
# Builds build/bin/lmc and build/bin/lmrun, after installing any package that is missing.
#
# usage: tools/build.sh [--tests] [CMAKE_OPTION]...
#        tools/build.sh --packages     only installs, for a build by pip or by another project
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
build=${LMC_BUILD_DIR:-$root/build}
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"

packages=(g++:g++ cmake:cmake ninja-build:ninja flatbuffers-compiler:flatc libflatbuffers-dev
  libfmt-dev libcli11-dev nlohmann-json3-dev libxxhash-dev libutf8proc-dev zlib1g-dev
  libdlpack-dev protobuf-compiler:protoc libprotobuf-dev libonnx-dev libhowardhinnant-date-dev)
options=()
python=
targets=(lmc lmrun lmc_shared lmc_builder_shared)
[[ -f $build/CMakeCache.txt ]] || options=(-G Ninja -DLMC_BUILD_TESTS=OFF)

case ${1:-} in
  -h | --help)
    sed -n '2,5s/^# \?//p' "$0"
    exit
    ;;
  --packages)
    install_missing "${packages[@]}" python3-dev
    exit
    ;;
  --tests)
    shift
    packages+=(libgtest-dev libgmock-dev llvm-N-tools python3:python3 curl:curl)
    packages+=(openmpi-bin:ompi_info)
    packages+=(pkg-config:pkg-config make:make python3-dev python3-numpy python3-scipy python3-venv)
    packages+=(python3-matplotlib espeak-ng:espeak-ng)
    python=$build/python-venv/bin/python
    options+=(-DLMC_BUILD_TESTS=ON -DLMC_PYTHON=ON -DPython_EXECUTABLE="$python")
    targets=(all)
    ;;
esac

install_missing "${packages[@]}"
# The system's Python, whose NumPy and SciPy the tests use, with nanobind, which Debian lacks.
if [[ -n $python ]]; then
  [[ -x $python ]] || /usr/bin/python3 -m venv --system-site-packages "$build/python-venv"
  "$python" -m pip install --quiet --disable-pip-version-check nanobind==2.15.0
fi
cmake -S "$root" -B "$build" "${options[@]}" "$@"
cmake --build "$build" --parallel "$(nproc)" --target "${targets[@]}"
