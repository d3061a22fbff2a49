# frozen_string_literal: true

require "test_helper"
require_relative "../gate/support/on_instructions"

class HardwareGateTest < TestCase
  include OnInstructions

  def setup
    needs_pmu
    needs_exact_counts
    needs_guest "a real PMU's counts vary by more than these tests allow"
  end

  def test_compare_drops_the_events_that_do_not_fit_the_pmu
    events = instruction_events(9)
    result = PerfCounters.compare(events:, time: 0.02) { |x| x.report("spin") { spin(100) } }

    assert_equal events.map(&:name), (result.events + result.unavailable.keys).sort
    refute_empty result.unavailable
    result.events.each { |key| assert_operator result["spin"].per_iteration(key), :>, 100 }
  end

  private

  def source = :perf
end
