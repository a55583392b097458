#!/bin/sh
# The check for a pull request. Prints a plan in Markdown, and fails only if the new budget is invalid.
# Usage: check.sh BASE_COMMIT FILE [FLAGS OF fairtime plan]
set -eu
base=$1 file=$2
shift 2

fairtime validate "$file" >&2
git rev-parse --verify "$base^{commit}" >/dev/null

old=$(mktemp)
trap 'rm -f "$old"' EXIT
# The pull request that adds the file, or mends it, must be able to pass.
if ! git show "$base:$file" >"$old" 2>/dev/null || ! fairtime validate "$old" >/dev/null 2>&1; then
  echo "The budget is valid. The base has no valid one to compare it with."
  exit 0
fi

# Exit status 1 only says that something changes.
fairtime plan "$file" --against "$old" --output markdown "$@" || [ $? -eq 1 ]
