#!/usr/bin/env bash
# `check.sh BUILD`: installs and packages that build, and uses Gyre in each way that a project can.
source "$(dirname "$0")/../../scripts/common.sh"

root=$PWD built=$(realpath "$1") work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'say "Failed at line $LINENO: $BASH_COMMAND"' ERR
set -E
cp -r tests/install "$work/user"
cd "$work"

loads_gyre() { [[ $(readelf --dynamic "$1") == *libgyre.so* ]]; }

# try_both FOLDER: its two programs train, and only one of them needs the shared library.
try_both() {
    "$1/with_gyre" "$1/shared.safetensors"
    "$1/with_static" "$1/static.safetensors"
    loads_gyre "$1/with_gyre"
    if loads_gyre "$1/with_static"; then return 1; fi
}

say "-- An installed copy that has been moved"
cmake --install "$built" --prefix first --strip >/dev/null
mv first moved
lib=$(dirname "$(find "$work/moved" -name libgyre.a)")
if grep -rlF -e "$work" -e "$root" "$lib/cmake" "$lib/pkgconfig"; then false; fi
moved/bin/gyre --version
[[ $(ldd moved/bin/gyre) == *"$work/moved/"* ]]
bytes=$(stat -Lc %s "$lib/libgyre.so")
say "The stripped libgyre.so has $bytes bytes"
((bytes < 2000000))
symbols=$(nm -Pg --defined-only "$lib/libgyre.a" && nm -PD --defined-only "$lib/libgyre.so")
if grep -Ev '^(gy_|GYRE_)|:$' <<<"$symbols"; then false; fi

say "-- pkg-config"
mkdir pc
export PKG_CONFIG_PATH=$lib/pkgconfig
# shellcheck disable=SC2046
{
    cc -Werror user/train.c -o pc/with_gyre $(pkg-config --cflags --libs gyre) "-Wl,-rpath,$lib"
    cc -Werror user/train.c -o pc/with_static $(pkg-config --cflags --libs gyre-static)
}
try_both pc
say "Under an MPI launcher, it finds libgyre-mpi"
printf 'to be or not to be, %.0s' {1..500} >text.txt
"$root/tests/mpi/mpirun.sh" vader 2 moved/bin/gyre train text text.txt --out model --steps 2 \
    --quiet >/dev/null

say "libgyre-onnx has its own package file, and exports only its interface"
# shellcheck disable=SC2046
cc -Werror user/read_onnx.c -o pc/read_onnx $(pkg-config --cflags --libs gyre-onnx) "-Wl,-rpath,$lib"
pc/read_onnx
if nm -PD --defined-only "$lib/libgyre-onnx.so" | grep -v '^gy_'; then false; fi

say "-- find_package"
cmake -S user -B found -G Ninja -DCMAKE_PREFIX_PATH="$work/moved" >/dev/null
build found >/dev/null
try_both found
found/read_onnx

say "-- add_subdirectory"
cmake -S user -B nested -G Ninja -DGYRE_SOURCE="$root" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >/dev/null
build nested >/dev/null
try_both nested
flags=$(sed -n 's|.*"command": "[^ ]* \(.*\) -o CMakeFiles/with_.*|\1|p' nested/compile_commands.json)
[[ $(xargs <<<"$flags") == "-I$root/include -I$root/include" ]]
[[ $(cd nested && ctest -N) == *"Total Tests: 0"* ]]
cmake --install nested --prefix unwanted >/dev/null
[[ ! -e unwanted ]]

say "-- Debian's packages"
cpack --config "$built/CPackConfig.cmake" -B debs >/dev/null
needs=$(dpkg-deb --field debs/gyre_*.deb Depends)
say "gyre needs $needs"
for package in libc6 libsleef zlib1g libcjson libutf8proc libuchardet libzip libexpat libprotobuf-c; do
    [[ $needs == *$package* ]]
done
[[ $needs != *mpi* && $(dpkg-deb --field debs/gyre-mpi_*.deb Depends) == *gyre*mpi* ]]
for package in debs/*.deb; do dpkg-deb --extract "$package" unpacked; done
diff <(cd moved && find . | sort) <(cd unpacked/usr && find . | sort)
unpacked/usr/bin/gyre --version
