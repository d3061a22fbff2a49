# frozen_string_literal: true

# The instructions that an empty block counts. It needs a PMU: bin/guest bench/instructions.rb

require "perf_counters/namespaced"

abort "There is no PMU here. Run: bin/guest bench/instructions.rb" unless PerfCounters.available?(:instructions)

def report(label)
  least = Array.new(200) { Array.new(3) { yield.fetch(:instructions) }.min }
  puts "  #{label.ljust(36)}#{least.minmax.uniq.join(" to ")}"
end

def report_all
  PerfCounters.release
  measurement = PerfCounters::Measurement.new(:instructions)
  report("measure(:instructions) {}") { PerfCounters.measure(:instructions) {} }
  report("measure(:cycles, :instructions) {}") { PerfCounters.measure(:cycles, :instructions) {} }
  report("start, stop") { measurement.start && measurement.stop }
end

puts "The least of 3 runs, 200 times over"
if ENV.key?("PERF_COUNTERS_GUEST")
  { "By read(2)" => 0, "By mrs" => 1 }.each do |label, user_access|
    File.write("/proc/sys/kernel/perf_user_access", user_access)
    puts label
    report_all
  end
else
  report_all
end
