# shellcheck shell=bash
# What the commands in bin/ share: finding, installing and building what they need.
#
# With Debian's Ruby (or none yet) and under bin/with-ruby, everything comes from Debian's packages and conda-forge,
# so no gem server is needed. With any other Ruby, the gems come from Bundler and nothing else is installed.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# Root's cache is outside its home so that the tests that run as nobody can read it.
if [ "$(id -u)" = 0 ]; then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
cache=${PERF_COUNTERS_CACHE:-$cache/perf_counters}

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 125; }
have() { command -v "$1" > /dev/null; }
on_debian() { grep -qsx ID=debian /etc/os-release; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

ruby_is_ours() {
  case $(command -v ruby || true) in
    "" | /usr/bin/ruby | /bin/ruby | "$cache"/*) on_debian ;;
    *) return 1 ;;
  esac
}

update_apt_once() { [ -n "${apt_updated:-}" ] || as_root apt-get -qq update >&2 || true; apt_updated=1; }

need_debs() {
  local installed missing=() name
  installed=$(dpkg-query -W -f '${Package} ${db:Status-Status}\n' "$@" 2> /dev/null || true)
  for name; do grep -qxF "$name installed" <<< "$installed" || missing+=("$name"); done
  [ ${#missing[@]} != 0 ] || return 0

  say "installing ${missing[*]}"
  update_apt_once
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq -y -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}" > /dev/null ||
    die "could not install ${missing[*]}"
}

# need_programs PROGRAM:DEBIAN_PACKAGE...
need_programs() {
  local pair packages=()
  for pair; do have "${pair%:*}" || packages+=("${pair#*:}"); done
  [ ${#packages[@]} != 0 ] || return 0
  on_debian || die "please install ${packages[*]} (as Debian names them)"
  need_debs "${packages[@]}"
}

# need_conda NAME ARGUMENTS...: a conda-forge environment in $cache/NAME.
need_conda() {
  local prefix=$cache/$1
  shift
  [ ! -f "$prefix/.complete" ] || return 0
  have micromamba || die "please install micromamba, to fetch $*"
  say "installing $* from conda-forge into $prefix"
  rm -rf "$prefix"
  micromamba create -q -y -r "$cache/mamba" -p "$prefix" -c conda-forge "$@" >&2
  touch "$prefix/.complete"
}

# private_apt DIR TOOL ARGUMENTS...: apt with its state in DIR, for packages of another suite or architecture.
private_apt() {
  local dir=$1 tool=$2
  shift 2
  "$tool" -o Dir::State::lists="$dir/lists" -o Dir::State::status="$dir/status" \
    -o Dir::State::extended_states="$dir/extended_states" -o Dir::Cache="$dir" \
    -o Dir::Etc::sourcelist="$dir/sources.list" -o Dir::Etc::sourceparts="$dir/empty" \
    -o APT::Architecture="$(< "$dir/arch")" -o APT::Architectures="$(< "$dir/arch")" \
    -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 "$@"
}

# create_private_apt DIR ARCHITECTURE SUITE, on the mirror that this machine uses.
create_private_apt() {
  local dir=$1 mirror
  update_apt_once
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
  [ -n "$mirror" ] || die "apt has no Debian source"
  mkdir -p "$dir"/{lists/partial,archives/partial,empty}
  : > "$dir/status"
  echo "$2" > "$dir/arch"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $3 main" > "$dir/sources.list"
  private_apt "$dir" apt-get -qq --error-on=any update >&2
}

# Pure Ruby gems that Debian 12 lacks, or has in older versions only.
unstable_gems=$cache/unstable-gems/usr/share/rubygems-integration/all
need_unstable_gems() {
  local packages=(ruby-rb-sys ruby-rake-compiler-dock rake-compiler ruby-benchmark-ips ruby-rack) work deb
  [ ! -d "$unstable_gems" ] || return 0
  say "fetching ${packages[*]} from Debian unstable"
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  create_private_apt "$work/apt" "$(dpkg --print-architecture)" unstable
  (cd "$work" && private_apt "$work/apt" apt-get -qq download "${packages[@]}")
  for deb in "$work"/*.deb; do dpkg -x "$deb" "$work/gems"; done
  mv "$work/gems" "$cache/unstable-gems"
  rm -rf "$work"
}

# copy_gems FROM_GEM_DIR TO_GEM_DIR NAME...
copy_gems() {
  local from=$1 to=$2 name elevate=()
  shift 2
  mkdir -p "$to"/{gems,specifications} 2> /dev/null && [ -w "$to/gems" ] || elevate=(as_root)
  "${elevate[@]}" mkdir -p "$to"/{gems,specifications}
  for name; do
    "${elevate[@]}" cp -r "$from/gems/$name"-[0-9]* "$to/gems/"
    "${elevate[@]}" cp "$from/specifications/$name"-[0-9]* "$to/specifications/"
  done
}

need_packaged_gems() {
  local gem_dir
  # Ruby 4.0's headers are too new for Debian 12's default libclang.
  need_debs ruby ruby-dev ruby-bundler rake-compiler ruby-minitest ruby-benchmark-ips ruby-rspec ruby-rack puma \
    ruby-stackprof ruby-memory-profiler rubocop gcc make libc6-dev libclang1-19 libclang-common-19-dev
  gem_dir=$(RUBYOPT='' ruby -e 'print Gem.default_dir if Gem::Specification.find_all_by_name("rb_sys").empty?')
  [ -n "$gem_dir" ] || return 0

  need_unstable_gems
  say "adding the development gems to $gem_dir"
  if [[ $gem_dir == "$cache"/* ]]; then
    copy_gems /usr/share/rubygems-integration/all "$gem_dir" \
      rspec rspec-{core,expectations,mocks,support} diff-lcs memory_profiler
    copy_gems "$unstable_gems" "$gem_dir" rake-compiler benchmark-ips rack
  fi
  copy_gems "$unstable_gems" "$gem_dir" rake-compiler-dock rb_sys
}

need_bundle() {
  have ruby || die "please install Ruby 3.1 or later"
  have bundle || die "please install Bundler: gem install bundler"
  export BUNDLE_GEMFILE=$root/Gemfile
  bundle check > /dev/null 2>&1 || { say "running bundle install"; bundle install >&2; }
}

need_ruby() {
  if ruby_is_ours; then need_packaged_gems; else need_bundle; fi
  export RUBYLIB=$root/lib${RUBYLIB:+:$RUBYLIB}
}

# is_fresh FILE: was it built after the last change to the native sources?
is_fresh() { [ -f "$1" ] && [ -z "$(find "$root/ext" "$root"/Cargo.* -type f -newer "$1" -print -quit)" ]; }

need_extension() {
  local version library log
  version=$(RUBYOPT='' ruby --disable-gems -e 'print RUBY_VERSION[/\d+\.\d+/]')
  library=$root/lib/perf_counters/$version/perf_counters.so
  ! is_fresh "$library" || return 0

  have cargo || die "please install Rust 1.94 or later: https://rustup.rs"
  say "building the extension for Ruby $version"
  mkdir -p "$root/tmp"
  log=$root/tmp/compile-$version.log
  (cd "$root" && RUBYOPT='' flock tmp ruby -e 'load Gem.bin_path("rake", "rake")' compile > "$log" 2>&1) ||
    { cat "$log" >&2; die "the build failed"; }
  touch "$library"
}
