# frozen_string_literal: true

# Three ways to replace a character, compared on what this machine can count.
require "perf_counters"

title = "the quick brown fox jumps over the lazy dog"

result = PerfCounters.compare(time: 1) do |x|
  x.report("gsub") { title.gsub(" ", "-") }
  x.report("split and join") { title.split.join("-") }
  x.report("tr") { title.tr(" ", "-") }
end

puts result
