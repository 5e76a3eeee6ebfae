#!/bin/sh
# Make each named program available: from PATH, else conda-forge (into .venv), else the system.
set -u

have() { command -v "$1" >/dev/null 2>&1; }
provided() { have "$1" || [ -x ".venv/programs/$1/bin/$1" ]; }

from_conda() {
    case $1 in
        helm) package=kubernetes-helm ;;
        node) package=nodejs ;;
        chromium | chromedriver | promtool) return ;;
        *) package=$1 ;;
    esac
    for manager in micromamba mamba conda; do
        have $manager && $manager create --quiet --yes --prefix "$PWD/.venv/programs/$1" \
            --override-channels --channel conda-forge "$package" >/dev/null && return
    done
}

from_apt() {
    apt-get update -qq
    case $1 in
        promtool) # Only unpacked: installing the package would start a Prometheus server.
            mkdir -p .venv/programs/promtool
            (cd .venv/programs/promtool && apt-get download -qq prometheus &&
                dpkg --extract prometheus_*.deb . && ln -sfn usr/bin bin)
            return ;;
        chromedriver) package=chromium-driver ;;
        *) package=$1 ;;
    esac
    apt-get install -qq --yes --no-install-recommends "$package" >/dev/null
}

missing=
for program in "$@"; do
    provided "$program" && continue
    echo "installing $program"
    from_conda "$program"
    provided "$program" && continue
    if have apt-get && [ "$(id -u)" = 0 ]; then
        from_apt "$program"
    elif have brew; then
        brew install --quiet "${program%-server}"
    fi
    provided "$program" || missing="$missing $program"
done
[ -z "$missing" ] || { echo "could not install$missing; put it on PATH" >&2; exit 1; }
