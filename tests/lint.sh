#!/bin/bash
# Static checks of all code, tests too.
#
# usage: tests/lint.sh [format|layers|shell|python|tidy]...
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/deps.sh
. tests/deps.sh

build=${CKPTFS_BUILD:-build}
layers=(util store format cache log index data tree txn ops)

# each PATTERN COMMAND...: runs COMMAND on the source files whose names match, on every core.
each() {
	find core fs tools tests -name "$1" -print0 | xargs -0r -P"$(nproc)" -n8 "${@:2}"
}

check_format() {
	deps_apt clang-format && each '*.[ch]' clang-format --dry-run --Werror
}

# forbid PATTERN DIRECTORY REASON: fails if a file there includes a header that matches.
forbid() {
	grep -rnE --include='*.[ch]' "^#\s*include\s*[\"<]($1)" "$2" || return 0
	echo "  not allowed: $3"
	return 1
}

check_layers() {
	local status=0 i later
	forbid 'fuse|fs/|tools/|tests/|\.\./' core 'core stands alone' || status=1
	for ((i = 0; i < ${#layers[@]} - 1; i++)); do
		later=$(IFS='|' && echo "${layers[*]:i+1}")
		forbid "core/($later)/" "core/${layers[i]}" "the order is ${layers[*]}" || status=1
	done
	return $status
}

check_shell() {
	deps_apt shellcheck && each '*.sh' shellcheck -x .ci/run
}

check_python() {
	local ruff
	ruff=$(deps_conda ruff ruff=0.16)/bin/ruff && "$ruff" check -q && "$ruff" format -q --diff || return
	[[ -z $(find core fs tools -name '*.py') ]] || { deps_apt mypy && mypy --strict tools; }
}

check_tidy() {
	tools/install-deps.sh && deps_apt clang-tidy || return
	[[ -f $build/build.ninja ]] || meson setup "$build" >/dev/null || return
	ninja -C "$build" build.ninja >/dev/null || return
	each '*.c' clang-tidy --quiet -p "$build" 2> >(grep -v 'warnings\? generated\.$' >&2)
}

(($#)) || set -- format layers shell python tidy
failed=()
for check; do
	"check_$check" || failed+=("$check")
done
if ((${#failed[@]})); then
	echo "lint failed: ${failed[*]}" >&2
	exit 1
fi
