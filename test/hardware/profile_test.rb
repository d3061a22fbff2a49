# frozen_string_literal: true

require "test_helper"
require_relative "../support/sampling"

# These sample on cycles, because QEMU reports the overflow of any other counter only at the next tick.
class HardwareProfileTest < TestCase
  include Sampling

  def setup = needs_pmu

  def test_shares_of_cycles
    [{}, { period: 200_000 }].each do |rate|
      profile = PerfCounters.profile(event: :cycles, **rate) { three_to_one(2) { spin(_1 * 100_000) } }

      assert_equal :cycles, profile.unit
      assert_three_to_one profile
    end
  end

  def test_the_total_is_what_measure_counts_without_a_profiler
    needs_guest "on hardware, cycles vary from run to run"
    %i[cycles instructions].each do |event|
      counted = PerfCounters.measure(event) { spin(300_000) }[event]

      assert_in_epsilon counted, PerfCounters.profile(event:) { spin(300_000) }.total, 0.05
    end
  end

  def test_the_shortest_period_gets_on_and_reports_its_losses
    profile = PerfCounters.profile(event: :cycles, period: 1) { spin(30_000) }

    assert_predicate profile.lost, :positive?
    assert_predicate weight_in(profile, "spin"), :positive?
  end

  def test_a_low_rate_limit_does_not_cut_the_total
    with_sysctl("perf_event_max_sample_rate", 1_000) do
      { task_clock: 100_000, cycles: 100_000 }.each do |event, period|
        counted = PerfCounters.measure(event) { spin(2_000_000) }[event]

        assert_in_epsilon counted, PerfCounters.profile(event:, period:) { spin(2_000_000) }.total, 0.05, event
      end
    end
  end

  def test_sharing_the_pmu_is_reported
    needs_guest "it relies on the number of counters"
    profile = PerfCounters.profile(event: :instructions) do
      PerfCounters.measure(events: instruction_events(6)) { spin(500_000) }
    end

    assert_match(/had a hardware counter for only \d+% of the time/, profile.to_s)
  end

  def test_an_ordinary_user_gets_a_cpu_profile_under_debians_default
    with_sysctl("perf_event_paranoid", 3) do
      as_nobody do
        profile = PerfCounters.profile { spin(500_000) }

        assert_operator percent_in(profile, "spin"), :>, 70
        assert_includes profile.to_s, "CPU timers"
        assert_includes profile.to_s, "perf_event_paranoid is 3"
      end
    end
  end
end
