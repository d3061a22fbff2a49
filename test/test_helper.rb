# frozen_string_literal: true

# A worker thread that waits for the GVL preempts the block being measured, and adds to its instructions.
ENV["MT_CPU"] ||= "0"
ENV["MT_NO_PLUGINS"] ||= "1"

require "minitest/autorun"
require "perf_counters/namespaced"
require_relative "support/known_work"
require_relative "support/processes"
require_relative "support/restrictions"

GC.auto_compact = true

class TestCase < Minitest::Test
  include KnownWork
  include Processes
  include Restrictions

  ROOT = File.expand_path("..", __dir__)

  # For unit tests of what users can't name.
  def self.internal(name) = PerfCounters.const_get(name)

  private

  def internal(name) = TestCase.internal(name)

  def guest? = ENV.key?("PERF_COUNTERS_GUEST")

  # The path of a file in the reference data, which is kept beside the checkout.
  def shared_data(name)
    path = File.join(ROOT, "../shared/data", name)
    File.exist?(path) ? File.expand_path(path) : skip("../shared/data is not here")
  end

  def needs_program(name) = internal(:Host).which(name) || skip("#{name} is not installed")

  def needs_pmu
    return if PerfCounters.available?(:instructions)

    guest? ? flunk("the guest has a PMU") : skip("no hardware PMU here; bin/guest runs this test")
  end

  def needs_guest(reason) = guest? || skip("only in the guest: #{reason}")

  # RBS's run-time check wraps every method, and the wrappers allocate, fault and add frames.
  def needs_exact_counts = defined?(RBS::Test) && skip("RBS's wrappers would be counted")

  def perf_descriptors
    Dir.glob("/proc/self/fd/*").count do |path|
      File.readlink(path).include?("perf_event")
    rescue Errno::ENOENT
      false
    end
  end
end
