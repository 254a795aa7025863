# Sourced by the other scripts. `prepare EXTRAS [PACKAGE...]` makes .venv/ hold a current build.
# It prints to standard error only, so that a command's own output can be piped.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
python=$venv/bin/python
export PIP_ROOT_USER_ACTION=ignore

say() { echo "voxlens: $*" >&2; }

# The same, after the time since the script began.
say_when() { say "$(printf '%d:%02d' $((SECONDS / 60)) $((SECONDS % 60)))" "$@"; }

# On a terminal, conda and pip show their own progress.
quiet=$([ -t 2 ] || echo --quiet)

fingerprint() { (cd "$root" && find "$@" -type f | LC_ALL=C sort | xargs cksum | cksum); }

# once STAMP VALUE COMMAND...: runs the command unless it last succeeded with this value.
once() {
  local stamp=$venv/.voxlens-$1 value=$2
  shift 2
  [ "$(cat "$stamp" 2>/dev/null)" = "$value" ] && return
  "$@" >&2
  echo "$value" >"$stamp"
}

create_environment() {
  local conda=
  if [ "$(uname -sm)" = "Linux x86_64" ]; then
    conda=$(type -P micromamba || type -P mamba || type -P conda || true)
  fi
  rm -rf "$venv" "$root/build"
  if [ -n "$conda" ]; then
    say_when "step 1 of 3: creating .venv with $(basename "$conda"), about 8 GB in all"
    "$conda" env create $quiet --yes --prefix "$venv" --file "$root/environment.yml"
  else
    say "building for 'host' only. To get SYCL, which needs x86-64 Linux, put micromamba," \
      "mamba or conda on PATH, remove .venv and run this again"
    python3 -m venv "$venv"
  fi
}

has_sycl() { [ -x "$venv/bin/icpx" ]; }

pip() { "$python" -m pip --quiet --disable-pip-version-check "$@"; }

# Runs a command with the environment's compilers, as activating it would.
with_compilers() (
  export PATH=$venv/bin:$PATH
  if has_sycl; then
    export CXX=$venv/bin/icpx ICPXCFG=$venv/bin/x86_64-conda-linux-gnu-icpx.cfg
    export CUDAHOSTCXX=$venv/bin/x86_64-conda-linux-gnu-g++
  fi
  "$@"
)

# This is a separate step from the build, so that asking for another extra compiles nothing.
install_packages() {
  local extras=$1 list=$venv/requirements.txt
  shift
  say_when "step 2 of 3: installing Python packages ($extras)"
  if [[ $* == *torch==* && $(uname) = Linux ]] && ! pip show torch 2>/dev/null; then
    say "PyPI's PyTorch comes with NVIDIA's libraries: about 5 GB. For its CPU build, of under" \
      "1 GB, stop this and see \"Sizes\" in docs/devices.md"
  fi
  "$python" - "$root/pyproject.toml" "$extras" >"$list" <<'PYTHON'
import sys, tomllib
with open(sys.argv[1], "rb") as file:
    settings = tomllib.load(file)
project = settings["project"]
extras = [project["optional-dependencies"][name] for name in sys.argv[2].split(",")]
print(*sum(extras, settings["build-system"]["requires"] + project["dependencies"]), sep="\n")
PYTHON
  has_sycl || printf 'cmake\nninja\n' >>"$list"
  "$python" -m pip $quiet --disable-pip-version-check install --requirement "$list" "$@"
}

# Turns the build's output into a line for each file that is done.
show_progress() {
  local line
  while IFS= read -r line; do
    if [[ $line =~ \[([0-9]+)/([0-9]+)\]\ (Building|Linking) ]]; then
      line=${line##*[/ ]} && line=${line%%.*}
      say_when "compiled ${BASH_REMATCH[1]} of ${BASH_REMATCH[2]} ($line)"
      if has_sycl && ((BASH_REMATCH[1] == BASH_REMATCH[2] - 2)); then
        say "the last step, which makes SYCL's code for this CPU, is the longest"
      fi
    fi
  done
}

compile() {
  local cuda=OFF log=$root/build/compile.log
  if type -P nvcc >/dev/null && nvidia-smi --list-gpus 2>/dev/null | grep -q GPU; then cuda=ON; fi
  say_when "step 3 of 3: compiling the kernels"
  mkdir -p "$root/build"
  if ! CUDAARCHS=${CUDAARCHS:-native} with_compilers "$python" -m pip install --verbose \
    --no-build-isolation --no-deps --config-settings build-dir=build/editable \
    --config-settings cmake.define.VOXLENS_CUDA=$cuda \
    --config-settings cmake.define.VOXLENS_TEST_BUILD=$1 \
    --editable "$root" 2>&1 | tee "$log" | show_progress; then
    cat "$log"
    return 1
  fi
  say_when "ready"
}

prepare_packages() {
  local extras=$1
  shift
  once environment "$root $(fingerprint environment.yml)" create_environment
  if has_sycl; then extras=$extras,sycl,open3d; fi
  once "packages-$extras" "$(fingerprint pyproject.toml) $*" install_packages "$extras" "$@"
}

# The tests' build takes longer, and serves everything else too. So once it is made, it is kept.
prepare() {
  prepare_packages "$@"
  local for_tests=OFF
  if [[ $1 =~ test|lint ]] || grep -qs '^ON' "$venv/.voxlens-build"; then for_tests=ON; fi
  once build "$for_tests $(fingerprint native pyproject.toml toolkit/_voxlens_sycl_setup.py)" \
    compile $for_tests
}
