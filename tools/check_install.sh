#!/usr/bin/env bash
# Builds each kind of package from the last commit, outside the checkout, and trains and predicts
# with it. `deb` installs its package and removes it again. PYTHON names the interpreter to use.
#
# usage: tools/check_install.sh [archive|deb|wheel|git|fetch]...   (default: all five)
set -euo pipefail
root=$(dirname "$(dirname "$(realpath "$0")")")
python=${PYTHON:-python3}
# shellcheck source=tools/packages.sh
source "$root/tools/packages.sh"

fail() {
  echo "check_install.sh: error: $*" >&2
  exit 1
}

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# Runs a command in a fresh clone, which is gone afterwards, with its build tree.
in_clone() {
  git clone --quiet "$url" "$work/clone"
  (cd "$work/clone" && "$@")
  rm -rf "$work/clone"
}

run_cpack() {
  tools/build.sh
  cpack --config build/CPackConfig.cmake -B "$work/packages"
  rm -rf "$work/packages/_CPack_Packages"
}

make_packages() { [[ -d $work/packages ]] || in_clone run_cpack; }

take_code_from() { "$python" "$root/tests/e2e/manual.py" "$root/docs/$1" .; }

# The model has learnt that the dog sat on the porch.
expect_porch() {
  "$@" | tee printed
  tail -n 1 printed | grep -q '^porch' || fail "the prediction is wrong"
}

check_archive() {
  make_packages
  mkdir unpacked
  tar -xf "$work"/packages/lmc-*.tar.gz -C unpacked --strip-components=1
  take_code_from tutorial.md
  PATH=$PWD/unpacked/bin:$PATH expect_porch sh commands.sh
}

check_deb() {
  ! have_package lmc || fail "the package lmc is installed already, and this would remove it"
  make_packages
  trap 'as_root dpkg --purge lmc' EXIT
  as_root dpkg --install "$work"/packages/lmc_*.deb
  take_code_from tutorial.md
  PATH=/usr/bin:$PATH expect_porch sh commands.sh
}

try_python_package() {
  "$python" -m venv venv
  venv/bin/pip install --disable-pip-version-check "$1"
  take_code_from python.md
  expect_porch venv/bin/python train.py
  venv/bin/lmrun generate run --prompt 'the dog'
  compgen -G 'venv/lib/*/site-packages/lmc/_core.pyi' || fail "the type stubs are missing"
}

check_wheel() {
  in_clone "$python" -m pip wheel --disable-pip-version-check --no-deps --wheel-dir "$PWD" .
  try_python_package "$(echo lmc-*.whl)[cuda]"
  venv/bin/lmc doctor | tee report
  for library in nvrtc cublasLt curand; do
    grep -q "/site-packages/.*/lib$library\.so" report || fail "lib$library is not NVIDIA's wheel's"
  done
  venv/bin/lmc compile run --entry predict --target cuda:sm_90 -o gpu.plan
  venv/bin/pip install --disable-pip-version-check "$(echo lmc-*.whl)[torch]"
  take_code_from ../README.md
  venv/bin/python scan.py | grep -F '[100, 32, 64]' || fail "the scan is wrong"
}

check_git() { try_python_package "git+$url"; }

check_fetch() {
  take_code_from install.md
  take_code_from tutorial.md
  sed -i "s|^find_package(lmc .*|set(LMC_URL $url)\ninclude(lmc.cmake)|" CMakeLists.txt
  PATH=$PWD/build/_deps/lmc-build/bin:$PATH expect_porch sh commands.sh
}

case ${1:-} in
  -h | --help)
    sed -n '2,5s/^# \?//p' "$0"
    exit
    ;;
  '') set -- archive deb wheel git fetch ;;
esac
for check in "$@"; do
  declare -F "check_$check" >/dev/null ||
    fail "there is no check '$check': choose from archive, deb, wheel, git, fetch"
done

"$root/tools/build.sh" --packages
install_missing git:git make:make file:file dpkg-dev python3:python3 python3-pip python3-venv
work=$(mktemp -d -t lmc-install-XXXXXX)
url=file://$work/lmc.git
git clone --quiet --bare "$root" "$work/lmc.git"
unset PYTHONPATH LD_LIBRARY_PATH CMAKE_PREFIX_PATH LMC_BUILD_DIR LMC_CUDA_PATH
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

trap 'echo "check_install.sh: $check failed; its files are in $work" >&2' EXIT
for check in "$@"; do
  echo "== $check"
  mkdir "$work/$check"
  (cd "$work/$check" && LMC_CACHE_DIR=$PWD/kernel-cache "check_$check")
done
trap - EXIT
rm -rf "$work"
echo "Each of these trained and predicted: $*"
