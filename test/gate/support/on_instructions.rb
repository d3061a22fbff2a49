# frozen_string_literal: true

require "perf_counters/minitest"
require "tmpdir"

# Tests that run unchanged on a PMU and under `perf_counters simulate`. The class gives `source`.
module OnInstructions
  def test_compare
    result = PerfCounters.compare(time: 0.1) do |x|
      x.report("base") { spin(1_000) }
      x.report("same") { spin(1_000) }
      x.report("more") { spin(1_030) }
    end

    assert_equal source, result.to_h.dig(:sources, :instructions)
    assert_equal(%i[same more], %w[same more].map { |label| result[label].verdict(:instructions) }, result.to_s)
    assert_in_delta 1.03, result["more"].ratio(:instructions), 0.002
  end

  def test_a_budget_leaves_out_the_cost_of_counting
    assert_counters(instructions: ..20, allocations: 0) {}
    assert_raises(Minitest::Assertion) { assert_counters(instructions: ..1_000) { spin(1_000) } }
  end

  def test_growth
    assert_counters_growth(:linear, :instructions, sizes: [10, 100]) { |size| spin(size) }
    assert_raises(Minitest::Assertion) do
      assert_counters_growth(:linear, :instructions, sizes: [10, 100]) { |size| spin(size * size) }
    end
  end

  def test_a_baseline_catches_two_percent
    gate = ->(steps) { assert_counters_baseline("spin", :instructions, tolerance: 0.01) { spin(steps) } }
    Dir.mktmpdir do |directory|
      with_env("PERF_COUNTERS_BASELINES" => directory, "PERF_COUNTERS_STRICT" => "1") do
        with_env("PERF_COUNTERS_UPDATE" => "1") { gate.call(5_000) }
        gate.call(5_000)

        assert_match(/\((1\.9\d|2|2\.0\d)%\) more/, assert_raises(Minitest::Assertion) { gate.call(5_100) }.message)
        assert_includes File.read("#{directory}/spin.json"), " #{source}\""
      end
    end
  end

  private

  def with_env(variables)
    previous = variables.to_h { |name, _| [name, ENV.fetch(name, nil)] }
    ENV.update(variables)
    yield
  ensure
    ENV.update(previous)
  end
end
