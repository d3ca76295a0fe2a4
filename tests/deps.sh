# shellcheck shell=bash
# Installs what the scripts and tests need, each thing once. Source this file.
# Progress goes to standard error, so that callers can capture the paths that are printed.

: "${CKPTFS_DEPS:=$HOME/.cache/ckptfs-deps}"
export CKPTFS_DEPS

as_root() {
	if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# deps_locked NAME COMMAND...: runs COMMAND while no other process works on NAME.
deps_locked() {
	mkdir -p "$CKPTFS_DEPS" && { flock 9 && "${@:2}" 9>&-; } 9>"$CKPTFS_DEPS/$1.lock"
}

# deps_apt PACKAGE...: installs those of the Debian packages that are missing.
deps_apt() {
	local package missing=()
	for package; do
		[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
			missing+=("$package")
	done
	((${#missing[@]} == 0)) || deps_locked apt _deps_apt_install "${missing[@]}" >&2
}

_deps_apt_install() {
	local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
	echo "Installing $*"
	as_root "${apt[@]}" update &&
		as_root "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
}

# deps_apt_unpack PACKAGE: prints a directory that holds the package's files, without installing it.
deps_apt_unpack() {
	deps_locked apt _deps_apt_unpack "$1" "$CKPTFS_DEPS/$1-deb" >&2 && echo "$CKPTFS_DEPS/$1-deb"
}

_deps_apt_unpack() (
	[[ ! -d $2/usr ]] || return 0
	mkdir -p "$2" && cd "$2" && as_root apt-get -qq update && apt-get -qq download "$1" &&
		dpkg-deb -x ./*.deb .
)

# deps_conda NAME [MICROMAMBA-OPTION...] PACKAGE...: prints the prefix of a conda-forge environment.
deps_conda() {
	deps_locked "$1" _deps_conda_create "$CKPTFS_DEPS/$1" "${@:2}" >&2 && echo "$CKPTFS_DEPS/$1"
}

_deps_conda_create() {
	local prefix=$1 micromamba
	shift
	[[ -f $prefix/.packages && $(<"$prefix/.packages") == "$*" ]] && return
	micromamba=$(command -v micromamba || deps_locked micromamba _deps_micromamba) || return
	echo "Installing $* from conda-forge"
	rm -rf "$prefix"
	"$micromamba" create -qy -r "$CKPTFS_DEPS/mamba" -p "$prefix" \
		--override-channels -c conda-forge "$@" && echo "$*" >"$prefix/.packages"
}

_deps_micromamba() {
	local program=$CKPTFS_DEPS/micromamba platform=linux-64
	local releases=https://github.com/mamba-org/micromamba-releases/releases
	[[ $(uname -m) == x86_64 ]] || platform=linux-$(uname -m)
	if [[ ! -x $program ]]; then
		deps_apt curl ca-certificates || return
		if ! curl -fsSL -o "$program" "$releases/latest/download/micromamba-$platform"; then
			echo "cannot download micromamba: install it by hand, on PATH, and try again" >&2
			return 1
		fi
		chmod +x "$program"
	fi
	echo "$program"
}
