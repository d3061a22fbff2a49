# frozen_string_literal: true

# A benchmark-ips script, with one line more.
require "perf_counters/ips"

words = %w[the quick brown fox jumps over the lazy dog]

Benchmark.ips(time: 0.5, warmup: 0.2) do |x|
  x.counters

  x.report("map and flatten") { words.map(&:chars).flatten }
  x.report("flat_map") { words.flat_map(&:chars) }
  x.compare!
end
