# frozen_string_literal: true

require "test_helper"

class HardwareRecorderTest < TestCase
  LOOP = ["sh", "-c", "i=0; while [ $i -lt 3000 ]; do i=$((i + 1)); done"].freeze

  def test_cycles_are_sampled_once_in_each_period
    needs_pmu
    addresses = []
    summary = PerfCounters::Recorder.new(event: "cycles:u", period: 100_000).run(LOOP) { addresses << _1.ip }

    assert_operator summary.collected, :>, 20
    assert_in_epsilon summary.count / 100_000, summary.collected, 0.1
    assert_equal [0, 0, 100_000.0], [summary.lost, summary.throttled, summary.mean_period]
    assert_operator addresses.uniq.size, :>, 10
  end

  def test_throttling_is_reported
    with_sysctl("perf_event_max_sample_rate", 1000) do
      %i[cycles cpu_clock].each do |event|
        summary = PerfCounters::Recorder.new(event:, period: 20_000).run(LOOP)

        assert_operator summary.throttled, :>, 0
        assert_match(/throttled/, summary.to_s)
      end
    end
  end
end
