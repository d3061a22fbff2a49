# frozen_string_literal: true

require "test_helper"

# Programs written for version 0.1.0.
class CompatibilityTest < TestCase
  def test_a_program_from_2017
    assert_equal "[[:page_faults, :task_clock], true, true, nil, [:raw], true]\n", script_output(<<~RUBY)
      measurement = PerfCounters::Measurement.new(events: [Event::PAGE_FAULTS, Event::TASK_CLOCK], disabled: false,
                                                  exclude_kernel: true, exclude_hv: true)
      started = measurement.start
      touch_pages(100)
      counts = measurement.stop
      raw = PerfCounters.measure({events: [Counter.new(:raw, Event::Type::SOFTWARE, 2)]}) { touch_pages(100) }
      p [counts.keys, started, counts[:page_faults] >= 100, measurement.stop, raw.keys, raw[:raw] >= 100]
    RUBY
  end

  def test_accessors
    measurement = PerfCounters::Measurement.new({ events: [PerfCounters::Event::TASK_CLOCK] })
    options = %i[exclude_kernel exclude_hv disabled]

    assert_equal([true] * 3, options.map { measurement.public_send(_1) })
    options.each { measurement.public_send("#{_1}=", false) }

    assert_equal([false] * 3, options.map { measurement.public_send(_1) })
    assert_equal [PerfCounters::Event::TASK_CLOCK], measurement.events
  end

  def test_bad_events_raise_at_start
    { ArgumentError => [1, 9_999], TypeError => [nil, 1] }.each do |error, numbers|
      measurement = PerfCounters::Measurement.new(events: [PerfCounters::Counter.new(:bad, *numbers)])

      assert_raises(error) { measurement.start }
    end
  end

  def test_constants_have_the_numbers_of_the_kernel_headers
    header = internal(:Host).read("/usr/include/linux/perf_event.h") || skip("the kernel's headers are not installed")
    counters = (PerfCounters::Event.constants - [:Type]).to_h { [_1, PerfCounters::Event.const_get(_1)] }

    assert_equal 21, counters.size
    counters.each do |name, counter|
      family, value = header.match(/PERF_COUNT_(HW|SW)_#{name}\s*= (\d+)/).captures

      assert_equal [name.downcase, %w[HW SW].index(family), Integer(value)], counter.to_a
    end
  end

  def test_top_level_aliases_keep_out_of_an_applications_way
    { "" => '["constant", "constant"]', "class Event; end" => '[nil, "constant"]', "module Rails; end" => "[nil, nil]",
      "module Zeitwerk; end" => "[nil, nil]", "autoload :Event, 'absent'; autoload :Counter, 'absent'" => "[nil, nil]" }
      .each do |prelude, expected|
        assert_equal expected, run_ruby("-w", "-e", <<~RUBY).then { _1.out + _1.err }
          #{prelude}
          require "perf_counters"
          ours = ->(name) { !Object.autoload?(name) && Object.const_defined?(name) && Object.const_get(name) == PerfCounters.const_get(name) }
          print %i[Event Counter].map { "constant" if ours.(_1) }.inspect
        RUBY
      end
  end

  def test_the_namespaced_entry_adds_no_aliases
    run = run_ruby("-rperf_counters/namespaced", "-e", "print [defined?(Event), defined?(Counter)]")

    assert_equal "[nil, nil]", run.out
  end
end
