#!/usr/bin/env bash
# wheel.sh FOLDER: tries the two wheels that scripts/wheel has left in the folder, outside the
# checkout. pip's own runs on this machine. The one that stands alone runs in a root that has nothing
# but Debian's Python and the C++ runtime.
wheels=$(realpath "$1")
source "$(dirname "$0")/../../scripts/common.sh"
need mmdebstrap bubblewrap "${mpi_packages[@]}"
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH LD_LIBRARY_PATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

printf 'to be or not to be, %.0s' {1..500} >text.txt
train=(train text text.txt --steps 20 --size 8 --quiet --json --out)
in_two_ranks=("$checkout/tests/mpi/mpirun.sh" vader 2)

say "-- pip's own wheel, which has this machine's MPI"
python3 -m venv venv
venv/bin/pip install --no-compile "$wheels"/plain/*.whl
venv/bin/python "$checkout/tests/install/use_wheel.py"
"${in_two_ranks[@]}" venv/bin/gyre "${train[@]}" plain | grep '"step":20'

say "-- The wheel that stands alone passes auditwheel, and has a licence for each library"
"$checkout/build/wheel-tools/bin/auditwheel" show "$wheels"/*.whl | xargs -0 | tr '\n' ' ' |
    grep -oE 'is +consistent +with +the +following +platform +tag: +"manylinux[^"]*"'
venv/bin/pip install --no-compile --no-deps --force-reinstall "$wheels"/*.whl
site=$(echo venv/lib/python*/site-packages)
licences=$(echo "$site"/gyre_ml-*.dist-info)/licenses/bundled
(($(grep -c 'apt-get source' "$licences/README") > $(find "$site/gyre_ml.libs" -type f | wc -l)))
grep -q Shibata "$licences"/libsleef*.txt
ls "$licences/Apache-2.0" "$site/gyre/py.typed" >/dev/null

say "-- Under mpirun it says what to do, and then works"
if "${in_two_ranks[@]}" venv/bin/gyre "${train[@]}" ranks 2>refusal; then false; fi
grep -m 1 gyre-build-mpi refusal
venv/bin/gyre-build-mpi
"${in_two_ranks[@]}" venv/bin/gyre "${train[@]}" ranks | grep '"step":20'
"${in_two_ranks[@]}" venv/bin/python "$checkout/tests/install/use_wheel.py" 2

say "-- In a bare root"
mmdebstrap --quiet --mode=chrootless --variant=extract --include=python3-venv,libstdc++6 \
    "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" root
if find root | grep -E '/lib(sleef|mpi|protobuf|cjson|utf8proc|uchardet|zip)'; then false; fi
mkdir root/work
inside=(bwrap --bind root / --dev /dev --proc /proc --chdir /work --unshare-net --clearenv
    --setenv PATH /work/venv/bin:/usr/bin --setenv LANG C.UTF-8 --setenv GYRE_COMMAND gyre)
version=$("${inside[@]}" python3 -c 'import platform; print(platform.python_version())')
venv/bin/pip download --python-version "$version" --only-binary :all: -d root/work/wheels \
    pytest "$wheels"/*.whl
cp -r text.txt "$checkout"/tests/{python,cli,install/use_wheel.py} root/work
"${inside[@]}" python3 -m venv venv
"${inside[@]}" pip install -q --no-compile --no-index --find-links wheels gyre-ml pytest
"${inside[@]}" python use_wheel.py
"${inside[@]}" pytest -q python/test_{function,training}.py
"${inside[@]}" pytest -q cli/test_{workbooks,recovery}.py

say "-- It respects OMP_NUM_THREADS, and a memory limit"
"${inside[@]}" --setenv OMP_NUM_THREADS 1 python -c 'import gyre; assert gyre.Context().threads == 1'
# These files stand in for those of a cgroup with 64 MiB.
mkdir -p limited/self root/cgroup
echo 0::/ >limited/self/cgroup
echo '30 23 0:26 / /cgroup rw - cgroup2 cgroup2 rw' >limited/self/mountinfo
echo $((64 << 20)) >root/cgroup/memory.max
site=/work/venv/lib/python${version%.*}/site-packages
# Without /proc/self/exe, the loader cannot tell where a program's own libraries are.
ln -s "$site/gyre/gyre" limited/self/exe
limited=("${inside[@]}" --bind limited /proc)
"${limited[@]}" python -c 'import gyre, pytest
with pytest.raises(MemoryError, match="cgroup"): gyre.random_normal((5000, 5000))'
"${limited[@]}" gyre "${train[@]}" small | grep '"step":20'
head -c 100M <(yes to be or not to be) >root/work/large.txt
if "${limited[@]}" gyre train text large.txt --steps 1 --out large 2>refusal; then false; fi
grep 'out of memory' refusal

say "-- Nor does it need zlib and expat, which were there for Python"
find root -name 'libz.so*' -delete -o -name 'libexpat.so*' -delete
"${inside[@]}" "$site/gyre/gyre" "${train[@]}" model | grep '"step":20'
"${inside[@]}" "$site/gyre/gyre" export model --out model.onnx
"${inside[@]}" "$site/gyre/gyre" inspect model.onnx >/dev/null
loader=$(cd root && find . -name 'ld-linux*' -type f)
"${inside[@]}" "${loader#.}" --list "$site/gyre/_native.abi3.so" | grep libz-gyre
