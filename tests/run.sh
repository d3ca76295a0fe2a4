#!/bin/bash
# Installs what the tests need on Debian 12, builds ckptfs and tests it.
#
# usage: tests/run.sh [--long] [STAGE...]
#
#   lint   formatting, static analysis and the include order
#   unit   the C unit tests
#   e2e    the command and the mount, against real servers and programs
#   asan   unit tests, and end-to-end tests marked `sanitize`, under ASan and UBSan
#   tsan   the same under TSan
#   fuzz   each libFuzzer target, for a few seconds
#
# With no STAGE, all run. --long adds the tests that take minutes, and fuzzes each target for ten.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/deps.sh
. tests/deps.sh

build=${CKPTFS_BUILD:-build}
meson_flags=(--no-suite long)
pytest_flags=()
fuzz_seconds=5

usage() {
	sed -n '2,/^set /s/^# \?//p' "$0"
}

install_packages() {
	tools/install-deps.sh
	deps_apt attr clang curl libclang-rt-14-dev llvm python3-pytest python3-pytest-xdist time
}

# configure DIRECTORY [MESON-OPTION...]
configure() {
	[[ ! -f $1/build.ninja ]] || set -- "$@" --reconfigure
	local output
	output=$(meson setup -Dwerror=true "$@") || { echo "$output" && return 1; }
}

# configure_clang DIRECTORY SANITIZERS. Clang 14 does not count a variable's cleanup as a use.
configure_clang() {
	CC=clang configure "$1" -Doptimization=1 -Db_lundef=false \
		-Dc_args="-fsanitize=$2 -fno-sanitize-recover=all -fno-omit-frame-pointer -Wno-unused-variable" \
		-Dc_link_args="-fsanitize=$2"
}

compile() {
	ninja --quiet -C "$@"
}

# unit_tests BUILD [MESON-TEST-OPTION...]
unit_tests() {
	local status=0
	meson test --no-rebuild --print-errorlogs "${meson_flags[@]}" -C "$@" || status=$?
	cp "$1/meson-logs/testlog.junit.xml" "$results/$stage-unit.xml"
	return $status
}

# e2e_tests BUILD [PYTEST-OPTION...]. Debian's Python is the one that has Debian's pytest.
e2e_tests() {
	CKPTFS_BUILD=$1 /usr/bin/python3 -m pytest -q tests/e2e --durations=10 --dist=loadgroup \
		--basetemp="$results/$stage-tmp" --junitxml="$results/$stage-e2e.xml" "${@:2}"
}

# sanitized SANITIZERS. Reports go to files, so that those of daemons are seen too.
sanitized() {
	local directory=$build-$stage reports=$results/$stage-reports status=0
	configure_clang "$directory" "$1"
	compile "$directory"
	mkdir -m 1777 "$reports"
	export G_SLICE=always-malloc
	export ASAN_OPTIONS=log_path=$reports/asan
	export UBSAN_OPTIONS=log_path=$reports/ubsan:print_stacktrace=1
	export TSAN_OPTIONS=log_path=$reports/tsan:suppressions=$results/tsan.supp
	cp tests/tsan.supp "$results"
	unit_tests "$directory" --timeout-multiplier 3 || status=1
	e2e_tests "$directory" -m sanitize -n 2 || status=1
	# The simulation's coroutines draw a warning, which is no finding.
	! find "$reports" -type f -exec cat {} + | grep -v 'support makecontext' && return $status
}

stage_lint() {
	CKPTFS_BUILD=$build tests/lint.sh
}

stage_unit() {
	unit_tests "$build"
}

stage_e2e() {
	# Much of a test's time is spent waiting, hence one more worker than cores.
	e2e_tests "$build" -n "$(($(nproc) + 1))" "${pytest_flags[@]}"
}

stage_asan() {
	sanitized address,undefined
}

stage_tsan() {
	sanitized thread
}

# Inputs that a run finds collect in the build directory; tests/fuzz/corpus/NAME seeds them.
stage_fuzz() {
	local directory=$build-fuzz source name corpora
	configure_clang "$directory" fuzzer-no-link,address,undefined
	for source in tests/fuzz/*_fuzz.c; do
		name=$(basename "$source" _fuzz.c)
		corpora=("$directory/corpus/$name")
		[[ ! -d tests/fuzz/corpus/$name ]] || corpora+=("tests/fuzz/corpus/$name")
		mkdir -p "${corpora[0]}"
		compile "$directory" "tests/fuzz/fuzz-$name"
		echo "fuzzing $name"
		G_SLICE=always-malloc "$directory/tests/fuzz/fuzz-$name" -verbosity=0 -timeout=20 \
			-max_total_time=$fuzz_seconds -artifact_prefix="$directory/$name-" "${corpora[@]}"
	done
}

# lane STAGE...: runs those of the stages that were asked for, printing each one's log as it ends.
lane() {
	local stage started verdict
	for stage; do
		[[ " ${stages[*]} " == *" $stage "* ]] || continue
		started=$SECONDS verdict=passed
		# In the background, because `set -e` has no effect within the left side of `||`.
		"stage_$stage" &>"$results/$stage.log" &
		wait $! || verdict=failed
		echo "== $stage $verdict in $((SECONDS - started)) s" |
			tee "$results/$stage.$verdict" >>"$results/$stage.log"
		flock "$results" cat "$results/$stage.log"
	done
}

count() {
	find "$results" -maxdepth 1 -name "$1" -exec cat {} + | { grep -oE "$2" || true; } | wc -l
}

summarise() {
	local failed skipped passed
	failed=$(count '*.xml' '<(failure|error)[ >/]')
	skipped=$(count '*.xml' '<skipped[ >/]')
	passed=$(($(count '*.xml' '<testcase ') - failed - skipped))
	((failed)) || failed=$(count '*.failed' '^==')
	[[ ${CI:-} != true ]] || failed=$((failed + skipped)) skipped=0
	echo
	cat "$results"/*.passed "$results"/*.failed </dev/null
	echo "$passed passed, $failed failed, $skipped skipped"
	((failed == 0))
}

stages=()
for argument; do
	case $argument in
	--long) meson_flags=() pytest_flags=(--long) fuzz_seconds=600 ;;
	lint | unit | e2e | asan | tsan | fuzz) stages+=("$argument") ;;
	-h | --help) usage && exit ;;
	*) usage >&2 && exit 2 ;;
	esac
done
((${#stages[@]})) || stages=(lint unit e2e asan tsan fuzz)

shopt -s nullglob
results=$(mktemp -d)
trap 'rm -rf --one-file-system "$results" || true' EXIT
chmod 755 "$results" # some tests run ckptfs as another user

install_packages
configure "$build"
compile "$build"
lane unit e2e &
lane lint asan tsan fuzz &
wait
summarise
