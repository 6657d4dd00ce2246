# Sourced from the checkout's root. `set_up EXTRAS` makes .venv, installs what is missing, and puts
# it on the PATH. QPWM_TORCH=cpu or cuda chooses torch's build; by default a GPU does.
set_up() {
    if [[ ${QPWM_TORCH:-cpu} != cpu && $QPWM_TORCH != cuda ]]; then
        echo "QPWM_TORCH must be cpu or cuda, not '$QPWM_TORCH'." >&2
        exit 1
    fi
    mkdir -p .venv
    {
        flock 9 2> /dev/null || true # a second set-up waits for the first
        install_packages "$1"
    } 9>> .venv/lock
    install_gl
    export PATH="$PWD/.venv/bin:$PATH"
}

install_packages() {
    local python=${PYTHON:-python3} stamp=".venv/installed-$1" wanted
    wanted="$PWD $(cat pyproject.toml envs/constraints.txt | cksum)"
    if [[ -n ${QPWM_TORCH:-} && -f .venv/torch && $(< .venv/torch) != "$QPWM_TORCH" ]] ||
        [[ -n ${PYTHON:-} && -x .venv/bin/python && $("$python" -V) != "$(.venv/bin/python -V)" ]]; then
        touch .venv/unfinished
    fi
    if [[ ! -f .venv/unfinished && -f $stamp && $(< "$stamp") == "$wanted" ]]; then
        return
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "qpwm needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
        exit 1
    fi
    echo "Installing qpwm[$1] into .venv; this takes a few minutes, once." >&2
    # pip takes a half-written package for a whole one, so an install that was cut short starts over.
    if [[ -f .venv/unfinished ]]; then
        find .venv/ -mindepth 1 -maxdepth 1 ! -name unfinished ! -name torch ! -name lock -exec rm -rf {} +
    fi
    touch .venv/unfinished
    [[ -x .venv/bin/python ]] || "$python" -m venv .venv
    install_torch
    pip_install --editable ".[$1]" || {
        # pip's own failure, such as for want of a network, is no reason to lose a working .venv.
        (($? > 128)) || ! .venv/bin/python -c 'import qpwm, snakemake' 2> /dev/null || rm .venv/unfinished
        exit 1
    }
    echo "$wanted" > "$stamp"
    rm .venv/unfinished
}

pip_install() {
    .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --constraint envs/constraints.txt "$@"
}

# On Linux, torch's default build brings gigabytes of CUDA. Only the CPU one has to be asked for.
install_torch() {
    local build=${QPWM_TORCH:-} cpu
    if [[ -z $build && -f .venv/torch ]]; then
        build=$(< .venv/torch)
    elif [[ -z $build ]]; then
        nvidia-smi -L > /dev/null 2>&1 && build=cuda || build=cpu
    fi
    echo "$build" > .venv/torch
    if [[ $build == cpu && $(uname) == Linux ]]; then
        cpu="$(grep '^torch==' envs/constraints.txt)+cpu"
        pip_install --no-deps "$cpu" 2> /dev/null ||
            pip_install --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu "$cpu" ||
            echo "torch's CPU build cannot be fetched. Its larger default build works too." >&2
    fi
}

# Miniworld draws through EGL. Only root may install that; anyone else is given the command.
install_gl() {
    local packages="libegl1 libgl1 libgl1-mesa-dri libglu1-mesa"
    local probe='import ctypes.util as u; exit(not all(map(u.find_library, ("EGL", "GL", "GLU"))))'
    if .venv/bin/python -c "$probe"; then
        return
    fi
    if [[ $EUID == 0 ]] && command -v apt-get > /dev/null; then
        echo "Installing the GL libraries for MiniWorld: $packages" >&2
        apt-get -qq update && apt-get -qq install --yes --no-install-recommends $packages >&2 && return
    fi
    echo "MiniWorld needs the GL libraries; the other five domains run without them." >&2
    echo "On Debian or Ubuntu: sudo apt-get install $packages" >&2
}
