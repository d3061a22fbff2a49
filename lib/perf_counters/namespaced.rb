# frozen_string_literal: true

# `perf stat`, `perf record` and a leak finder for one Ruby block.
#
# An Integer was counted, a Float is an estimate, and `nil` was not counted.
module PerfCounters
  autoload :AtomicFile, "#{__dir__}/atomic_file"
  autoload :Child, "#{__dir__}/child"
  autoload :Quantity, "#{__dir__}/quantity"
  autoload :Table, "#{__dir__}/table"
  private_constant :AtomicFile, :Child, :Quantity, :Table
end

# Counting is loaded now, so that it works in a Ractor and with no descriptors left. The files in api/ name the rest,
# which loads on first use.
require_relative "version"
require_relative "errors"
require_relative "native"
require_relative "event"
require_relative "event_config"
require_relative "cpu_list"
require_relative "host"
require_relative "refusal"
require_relative "simulation"
require_relative "lookup"
require_relative "api/count"
require_relative "api/discover"
require_relative "api/stat"
require_relative "api/compare"
require_relative "api/profile"
require_relative "api/trace"
require_relative "api/sample"
require_relative "api/record"
