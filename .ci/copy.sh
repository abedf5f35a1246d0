# Sourced by the scripts beside it. Puts the working tree in $copy, inside a folder $scratch that goes on exit.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
copy=$scratch/jaxdsa
mkdir "$copy"
(
    cd "$(dirname "${BASH_SOURCE[0]}")/.."
    git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T -
) | tar -x -C "$copy"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1 XDG_CACHE_HOME="$scratch/cache"
