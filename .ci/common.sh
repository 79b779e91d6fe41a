# shellcheck shell=bash
# What .ci/run and .ci/full share. Tools that Debian lacks are installed under $tools.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

tools=${XDG_CACHE_HOME:-$HOME/.cache}/sigla-ci
export PATH=$tools/cargo/bin:$PATH:$HOME/.cargo/bin CARGO_INCREMENTAL=0

step() {
  printf '\n== %s (at %d s)\n' "$1" "$SECONDS"
}

# Installs those of these Debian packages that are missing.
debian() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -q
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qy --no-install-recommends "${missing[@]}"
}

# Puts conda-forge's build of the oldest supported Rust first on PATH, with AArch64's library.
conda_rust() {
  local prefix=$tools/rust-aarch64 version
  version=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
  if ! compgen -G "$prefix/conda-meta/rust-$version-*" >/dev/null; then
    command -v micromamba >/dev/null || {
      echo "Installing a Rust toolchain needs rustup or micromamba." >&2
      exit 1
    }
    micromamba create -qy -p "$prefix" -c conda-forge \
      "rust=$version" "rust-std-aarch64-unknown-linux-gnu=$version"
  fi
  PATH=$prefix/bin:$PATH
}

# Does nothing if that version is already there. These tools only start others, so need no optimising.
install_crate() {
  cargo install --locked --debug --config profile.dev.debug=false --root "$tools/cargo" "$1"
}

# What counts instructions. The runner's version must be the library's.
callgrind() {
  local library
  debian valgrind
  library=$(cargo pkgid iai-callgrind)
  install_crate "iai-callgrind-runner@${library##*@}"
}

# Makes cargo build for AArch64, and run what it builds under QEMU. It may change the toolchain.
cross_to_aarch64() {
  local target=aarch64-unknown-linux-gnu
  [[ $(uname -m) != aarch64 ]] || return 0
  debian qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
  if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
    rustup target add $target || conda_rust
  fi
  export CARGO_BUILD_TARGET=$target
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
  export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu'
}

# Naming both crates gives DataFusion one set of features, so that it is built once for both.
engine_tests() {
  cargo test --locked -p sigla-datafusion -p sigla-ballista "$@"
}

debian build-essential git
command -v cargo >/dev/null || conda_rust
