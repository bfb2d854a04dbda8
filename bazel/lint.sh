#!/usr/bin/env bash
# The body of `./dev lint` and `./dev fmt`, which install the tools first.
# usage: lint.sh check | format [FILES]
set -euo pipefail

mode=$1
files=("${@:2}")
if ((${#files[@]} == 0)); then
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  mapfile -d '' files < <(find . \( -name .git -o -name .cache \) -prune -o -type f -print0)
fi

sources=() starlark=() scripts=() python=() typed=()
for file in "${files[@]}"; do
  [[ -f $file ]] || { echo "dev: '$file' is not a file" >&2 && exit 2; }
  case ${file##*/} in
    *.c | *.cc | *.h | *.proto) sources+=("$file") ;;
    BUILD | WORKSPACE | *.bzl) starlark+=("$file") ;;
    *.py)
      python+=("$file")
      [[ $file == ./tests/* || $file == *_test.py || $file == */python/flowtier/* ]] || typed+=("$file")
      ;;
    *.sh | *.bash) scripts+=("$file") ;;
    *) if [[ -x $file ]] && head -n 1 "$file" | grep -q '^#!.*sh$'; then scripts+=("$file"); fi ;;
  esac
done
command -v buildifier >/dev/null || starlark=()

if [[ $mode == format ]]; then
  ((${#sources[@]} == 0)) || clang-format-19 -i "${sources[@]}"
  ((${#starlark[@]} == 0)) || buildifier "${starlark[@]}"
  exit
fi

# Native rules are used without loads, because their rule sets would have to be downloaded. Naming
# the warnings also keeps the result the same in every version of buildifier.
warnings=constant-glob,duplicated-name,function-docstring,function-docstring-args,load
warnings+=,module-docstring,name-conventions,no-effect,positional-args,print,redefined-variable
warnings+=,return-value,uninitialized,unreachable,unused-variable

failed=()
clang-format-19 --dry-run --Werror "${sources[@]}" || failed+=("clang-format (run ./dev fmt)")
# The thread-safety analysis cannot see the standard library's mutexes.
! grep -rnE 'std::\w*mutex\b' --include='*.cc' --include='*.h' --exclude=mutex.h controller datapath offload tools ||
  failed+=("an unchecked mutex (use datapath/base/mutex.h)")
shellcheck --external-sources "${scripts[@]}" || failed+=(shellcheck)
flowtier-python -m ruff check --quiet --no-cache "${python[@]}" || failed+=(ruff)
# The client is checked where it is installed, beside the code that is generated for it.
site=$(mktemp --directory)
trap 'rm -rf "$site"' EXIT
tools/python/install.sh "$site"
flowtier-python -m mypy --strict --cache-dir /dev/null --follow-imports silent \
  "$site"/flowtier/*.py "${typed[@]}" || failed+=(mypy)
if ((${#starlark[@]} > 0)); then
  buildifier -mode=check -lint=warn -warnings="$warnings" "${starlark[@]}" || failed+=(buildifier)
fi
bazel build --config=lint --show_result=0 //... || failed+=(clang-tidy)

if ((${#failed[@]} > 0)); then
  printf 'lint failed: %s\n' "${failed[@]}" >&2
  exit 1
fi
echo "lint passed"
