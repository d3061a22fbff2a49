# frozen_string_literal: true

require "perf_counters"

# With no events named, it counts the usual ones that this machine has.
counts = PerfCounters.measure { Array.new(1_000) { "x" * 4_096 } }

counts.each { |event, count| puts "#{event.to_s.ljust(16)} #{count.to_s.rjust(9)}" }
