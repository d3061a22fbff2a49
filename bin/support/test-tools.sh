# shellcheck shell=bash disable=SC2154 # setup.sh defines cache
# The independent programs that the tests check our numbers and files against. Without one, its tests skip.

# need_npm PACKAGE@VERSION...: into $cache/npm, with no install scripts run.
need_npm() {
  local prefix=$cache/npm
  need_programs node:nodejs
  [ "$(cat "$prefix/.complete" 2> /dev/null)" != "$*" ] || return 0
  need_programs npm:npm
  say "installing $* from npm into $prefix"
  mkdir -p "$prefix"
  npm install --prefix "$prefix" --ignore-scripts --no-audit --no-fund --loglevel=error "$@" >&2
  echo "$*" > "$prefix/.complete"
}

# Go ships pprof as source, which `go tool pprof` would compile in the middle of a test.
need_pprof() {
  local bin=$cache/tools/bin
  [ ! -x "$bin/pprof" ] || return 0
  say "building Go's pprof into $bin"
  GOTOOLCHAIN=local "$bin/go" build -o "$bin/pprof" cmd/pprof
}

need_test_tools() {
  need_programs shellcheck:shellcheck perf:linux-perf valgrind:valgrind git:git readelf:binutils patchelf:patchelf \
    strace:strace
  on_debian || return 0

  need_debs libpfm4 libdevel-nytprof-perl chromium fonts-dejavu-core # the second has flamegraph.pl
  need_conda tools go-nocgo actionlint
  need_pprof
  need_npm speedscope@1.25.0 ajv@8.17.1 # ajv applies speedscope's schema
  PATH=$PATH:$cache/tools/bin
  export NODE_PATH=$cache/npm/node_modules${NODE_PATH:+:$NODE_PATH}
}
