# Sourced from the checkout's root. `set_up EXTRAS` makes .venv, installs what is missing, and puts
# it on the PATH. QPWM_TORCH=cpu or cuda chooses torch's build; by default a GPU does.
set_up() {
    local extras=$1 python=${PYTHON:-python3} wanted
    local stamp=".venv/installed-$extras"
    wanted="$PWD $(cat pyproject.toml envs/constraints.txt | cksum)"
    if [[ ${QPWM_TORCH:-cpu} != cpu && $QPWM_TORCH != cuda ]]; then
        echo "QPWM_TORCH must be cpu or cuda, not '$QPWM_TORCH'." >&2
        exit 1
    fi
    # pip takes a half-written package for a whole one, so an install that was cut short starts over.
    if [[ -f .venv/unfinished ]] || [[ -n ${QPWM_TORCH:-} && -f .venv/torch && $(< .venv/torch) != "$QPWM_TORCH" ]]; then
        find .venv -mindepth 1 -maxdepth 1 ! -name unfinished -exec rm -rf {} +
    fi
    if [[ ! -f $stamp || $(< "$stamp") != "$wanted" ]]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "qpwm needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
            exit 1
        fi
        echo "Installing qpwm[$extras] into .venv; this takes a few minutes, once." >&2
        mkdir -p .venv && touch .venv/unfinished
        [[ -x .venv/bin/python ]] || "$python" -m venv .venv
        install_torch
        pip_install --editable ".[$extras]"
        echo "$wanted" > "$stamp"
        rm .venv/unfinished
    fi
    install_gl
    export PATH="$PWD/.venv/bin:$PATH"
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
