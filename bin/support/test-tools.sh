# shellcheck shell=bash disable=SC2154 # setup.sh defines cache
# The independent programs that the tests check our numbers and files against. Without one, its tests skip.

need_test_tools() {
  need_programs shellcheck:shellcheck perf:linux-perf valgrind:valgrind git:git
  on_debian || return 0

  need_debs libpfm4 libdevel-nytprof-perl chromium
  need_conda tools go-nocgo actionlint
  PATH=$PATH:$cache/tools/bin
}
