# Sourced by the other scripts: puts first on the PATH a virtual environment that has jflow.
# $JFLOW_VENV names its folder, and $PYTHON the interpreter that it is made from.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${JFLOW_VENV:-$root/.venv}
[[ $venv = /* ]] || venv=$PWD/$venv

find_python() {
  local candidate
  local candidates=(python3 python python3.13 python3.12 python3.11)
  [ -z "${PYTHON:-}" ] || candidates=("$PYTHON")
  for candidate in "${candidates[@]}"; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "jflow needs Python 3.11 or later. Install one, or name it in \$PYTHON." >&2
  return 1
}

if [ ! -x "$venv/bin/pip" ]; then
  python=$(find_python)
  "$python" -m venv "$venv"
fi

# The copy of pyproject.toml records what was installed, and is made only once that has worked.
if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
  echo "Installing jflow and its dependencies in $venv" >&2
  (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check -e '.[dev]')
  cp "$root/pyproject.toml" "$venv/installed.toml"
fi

export PATH=$venv/bin:$PATH
