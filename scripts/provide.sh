#!/bin/sh
# Make each named program available: from PATH, else conda-forge (into .venv), else the system.
set -u

have() { command -v "$1" >/dev/null 2>&1; }
provided() { have "$1" || [ -x ".venv/programs/$1/bin/$1" ]; }

provide() {
    provided "$1" && return
    echo "installing $1"
    for manager in micromamba mamba conda; do
        have $manager && $manager create --quiet --yes --prefix "$PWD/.venv/programs/$1" \
            --override-channels --channel conda-forge "$1" >/dev/null
        provided "$1" && return
    done
    if have apt-get && [ "$(id -u)" = 0 ]; then
        apt-get update -qq && apt-get install -qq --yes --no-install-recommends "$1" >/dev/null
    elif have brew; then
        brew install --quiet "${1%-server}"
    fi
    provided "$1"
}

for program in "$@"; do
    provide "$program" || { echo "could not install $program; put it on PATH" >&2; exit 1; }
done
