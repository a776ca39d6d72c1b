# shellcheck shell=bash disable=SC2034
# What the scripts share: installing packages and building. Sourcing it moves to the project's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

jobs=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)

# Debian's names.
build_packages=(gcc libc6-dev cmake ninja-build pkg-config libsleef-dev zlib1g-dev libcjson-dev
    libutf8proc-dev libuchardet-dev libzip-dev libexpat1-dev libprotobuf-c-dev
    protobuf-c-compiler libonnx-dev)
test_packages=(libcmocka-dev g++)
mpi_packages=(libopenmpi-dev openmpi-bin)

# PyPI's names, for the tests that are written in Python.
python_test_packages=(cffi numpy onnx==1.24.0 onnxruntime==1.32.0 pytest safetensors scipy tensorboard)

say() { printf '%s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }
has_apt() { has apt-get && has dpkg-query; }
python_headers() { python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'; }

# Whether a package's contents are here, however they came.
is_present() {
    case $1 in
    gcc) has "${CC:-cc}" && return ;;
    g++) has "${CXX:-c++}" && return ;;
    ninja-build) { has ninja || has make; } && return ;;
    cmake | pkg-config | clang-format | clang-tidy | cppcheck | shellcheck) has "$1" && return ;;
    libc6-dev) "${CC:-cc}" -E -include stdio.h - </dev/null &>/dev/null && return ;;
    libsleef-dev) pkg-config --exists sleef 2>/dev/null && return ;;
    zlib1g-dev) pkg-config --exists zlib 2>/dev/null && return ;;
    libcjson-dev) pkg-config --exists libcjson 2>/dev/null && return ;;
    libutf8proc-dev) pkg-config --exists libutf8proc 2>/dev/null && return ;;
    libuchardet-dev) pkg-config --exists uchardet 2>/dev/null && return ;;
    libzip-dev) pkg-config --exists libzip 2>/dev/null && return ;;
    libexpat1-dev) pkg-config --exists expat 2>/dev/null && return ;;
    libprotobuf-c-dev) pkg-config --exists libprotobuf-c 2>/dev/null && return ;;
    protobuf-c-compiler) has protoc-c && return ;;
    libonnx-dev) [[ -f ${GYRE_ONNX_PROTO:-} ]] && return ;;
    libcmocka-dev) pkg-config --exists cmocka 2>/dev/null && return ;;
    libopenmpi-dev) has mpicc && return ;;
    openmpi-bin) has mpirun && return ;;
    python3-venv) python3 -c 'import ensurepip' 2>/dev/null && return ;;
    python3-dev) [[ -f $(python_headers 2>/dev/null)/Python.h ]] && return ;;
    dataset-fashion-mnist) [[ -d /usr/share/datasets/fashion-mnist ]] && return ;;
    esac
    has_apt && [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

# need PACKAGE...: installs those that are missing, or names them and exits.
need() {
    local package missing=() as_root=()
    for package; do is_present "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0

    if ! has_apt; then
        say "Please install your system's equivalents of these Debian packages, and run this again:"
        say "    ${missing[*]}"
        exit 1
    fi
    if (($(id -u) != 0)); then
        if ! has sudo; then
            say "Some packages are missing, and there is no sudo. As root, run:"
            say "    apt-get update && apt-get install ${missing[*]}"
            exit 1
        fi
        as_root=(sudo)
    fi
    say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive
        apt-get -qq -o DPkg::Lock::Timeout=300)
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update || say "The package lists could not all be updated; trying with what is here."
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_python FOLDER PACKAGE...: makes the folder a venv that has those packages from PyPI.
need_python() {
    local venv=$1
    shift
    [[ $(cat "$venv/installed" 2>/dev/null) != "$*" ]] || return 0
    need python3-venv
    say "Installing into $venv: $*"
    python3 -m venv "$venv" && "$venv/bin/pip" install -q --disable-pip-version-check "$@" &&
        echo "$*" >"$venv/installed"
}

# PyPI's PyTorch brings gigabytes of CUDA with it, so this comes from conda-forge.
pytorch_packages=(python=3.12 'pytorch=2.10.0=cpu_generic*' numpy=2.5.4 cffi=2.1.1 pytest=9.1.1
    safetensors=0.8.0)
pytorch_home=build/conformance/pytorch

# Makes pytorch_home an environment that has those packages.
need_pytorch() {
    [[ $(cat $pytorch_home/installed 2>/dev/null) != "${pytorch_packages[*]}" ]] || return 0
    has micromamba || { say "Installing PyTorch needs micromamba." && return 1; }
    say "Installing into $pytorch_home: ${pytorch_packages[*]}"
    rm -rf $pytorch_home
    micromamba create --quiet --yes --no-pyc --prefix "$PWD/$pytorch_home" --override-channels \
        --channel conda-forge "${pytorch_packages[@]}" &&
        echo "${pytorch_packages[*]}" >$pytorch_home/installed
}

# configure FOLDER [CMAKE OPTION...]
configure() {
    local folder=$1
    shift
    if [[ ! -f $folder/CMakeCache.txt ]] && has ninja; then set -- -G Ninja "$@"; fi
    cmake -S . -B "$folder" --log-level=WARNING "$@" >/dev/null
}

# build FOLDER [TARGET...]
build() {
    local folder=$1
    shift
    cmake --build "$folder" --parallel "$jobs" ${1:+--target} "$@"
}

# run_tests FOLDER [CTEST OPTION...]
run_tests() {
    (cd "$1" && ctest --output-on-failure --no-tests=error --parallel "$jobs" "${@:2}")
}
