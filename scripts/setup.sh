# Sourced by scripts/demo, scripts/test and .ci/run, from the top of the checkout.

build_packages=(build-essential cmake ninja-build pkg-config libjansson-dev libjemalloc-dev
                libpcre2-dev libsleef-dev libxxhash-dev)
if [[ $(uname -m) == x86_64 ]]; then build_packages+=(libzydis-dev); fi
python_packages=(libdlpack-dev python3-dev python3-venv)
test_packages=("${python_packages[@]}" check chromium graphviz)

# need_packages NAME...: installs the Debian packages that are missing. Where it cannot, it lists
# them and goes on, since they may have come by other means and CMake names any that did not.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "castfuse needs this system's equivalents of these Debian packages: $*" >&2
        return
    fi
    local name missing=() as_root=()
    for name in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    local advice="As root, run: apt-get update && apt-get install ${missing[*]}"
    if ((EUID)); then
        as_root=(sudo)
        if ! command -v sudo >/dev/null; then
            echo "Packages are missing, and there is no sudo. $advice" >&2
            return
        fi
    fi
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq || true # One broken source need not stop the others.
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null ||
        echo "That failed. $advice" >&2
}

# need_python FILE: makes .venv if there is none, and installs the requirements into it.
need_python() {
    if [[ ! -x .venv/bin/pip ]]; then
        if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "castfuse's Python module needs python3 to be 3.11 or later." >&2
            return 1
        fi
        python3 -m venv --clear .venv
    fi
    .venv/bin/pip install --quiet --disable-pip-version-check --requirement "$1"
}

# configure FOLDER OPTION...: a new folder gets Ninja if there is one; an old one keeps what it has.
configure() {
    local generator="Unix Makefiles"
    if command -v ninja >/dev/null; then generator=Ninja; fi
    CMAKE_GENERATOR=$generator cmake --log-level=WARNING -B "$@" >/dev/null
}

# build FOLDER OPTION...
build() {
    cmake --build "$@" --parallel "$(nproc)"
}

# with_fixed_addresses COMMAND...: the sanitizers cannot place their shadow memory under a recent
# kernel's address randomness.
with_fixed_addresses() {
    if setarch --addr-no-randomize true 2>/dev/null; then set -- setarch --addr-no-randomize "$@"; fi
    "$@"
}
