# Sourced from the checkout's root. `set_up EXTRAS` makes .venv, installs what is missing, and puts
# it on the PATH. A stamp is written last, so an install that was cut short is done again.
set_up() {
    local extras=$1 python=${PYTHON:-python3} wanted
    local stamp=".venv/installed-$extras"
    wanted="$PWD $(cat pyproject.toml envs/constraints.txt | cksum)"
    if [[ ! -f $stamp || $(< "$stamp") != "$wanted" ]]; then
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "qpwm needs Python 3.11 or newer. Name one, as in: PYTHON=python3.12 $0" >&2
            exit 1
        fi
        echo "Installing qpwm[$extras] into .venv; this takes a few minutes, once." >&2
        "$python" -m venv .venv
        .venv/bin/python -m pip install --quiet --disable-pip-version-check \
            --constraint envs/constraints.txt --editable ".[$extras]"
        echo "$wanted" > "$stamp"
    fi
    install_gl
    export PATH="$PWD/.venv/bin:$PATH"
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
