# frozen_string_literal: true

require "test_helper"

class VmCountersTest < TestCase
  BY_THREAD = RUBY_VERSION >= "3.2"

  def setup = needs_exact_counts

  def test_an_empty_block_allocates_nothing_even_the_first_time
    assert_equal "[0, 0]\n", script_output(<<~RUBY)
      p [PerfCounters.measure(:allocations) {}, PerfCounters.measure(:gc_time, :allocations, :cs) {}].map { _1[:allocations] }
    RUBY
  end

  def test_allocations_are_exact
    assert_equal(1_000, least_allocations { allocate(1_000) })
  end

  def test_a_busy_neighbour_adds_no_allocations
    skip "Ruby 3.1 counts allocations for the whole process" unless BY_THREAD
    done = false
    neighbours = Array.new(3) { Thread.new { (allocate(100) || Thread.pass) until done } }
    counts = Array.new(20) { PerfCounters.measure(:allocations) { 10.times { allocate(100) || Thread.pass } } }

    assert_equal [{ allocations: 1_000 }], counts.drop(1).uniq
  ensure
    done = true
    neighbours&.each(&:join)
  end

  def test_all_threads_allocations
    assert_includes 5_000..5_020, least_allocations(threads: :all) { Thread.new { allocate(5_000) }.join }
  end

  def test_gc_runs_and_time_agree_with_gc
    before = GC.total_time
    counts = PerfCounters.measure(:gc_runs, :gc_time) { 3.times { GC.start } }

    assert_equal 3, counts[:gc_runs]
    assert_includes 1..(GC.total_time - before), counts[:gc_time]
  end

  def test_gc_time_is_nil_while_ruby_does_not_measure_it
    GC.measure_total_time = false

    assert_equal({ gc_time: nil }, PerfCounters.measure(:gc_time) { GC.start })
  ensure
    GC.measure_total_time = true
  end

  def test_wall_time_lies_within_the_clock
    before = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
    wall_time = PerfCounters.measure(:wall_time) { sleep 0.02 }[:wall_time]

    assert_includes 20_000_000..(Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) - before), wall_time
  end

  def test_allocations_beside_a_ractor_are_not_guessed
    skip "Ruby 3.1 counts allocations for the whole process" unless BY_THREAD

    assert_equal "[nil, nil]\n", script_output(<<~RUBY)
      finish = ->(ractor) { ractor.respond_to?(:value) ? ractor.value : ractor.take }
      within = PerfCounters.measure(:allocations) { finish.(Ractor.new { KnownWork.allocate(1000) }) }
      Ractor.new { loop { Object.new } }
      sleep 0.05
      p [within, PerfCounters.measure(:allocations) { allocate(10) }].map { _1[:allocations] }
      $stdout.flush
      exit!(0)
    RUBY
  end

  private

  def least_allocations(**options, &)
    Array.new(3) { PerfCounters.measure(:allocations, **options, &)[:allocations] }.min
  end
end
