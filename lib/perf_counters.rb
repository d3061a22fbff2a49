# frozen_string_literal: true

require_relative "perf_counters/namespaced"

# The 2017 gem defined Event and Counter at the top level. Applications have models of those names, and an autoloader
# may not have announced them yet.
unless Object.const_defined?(:Rails) || Object.const_defined?(:Zeitwerk)
  %i[Event Counter].each do |name|
    Object.const_set(name, PerfCounters.const_get(name)) unless Object.const_defined?(name)
  end
end
