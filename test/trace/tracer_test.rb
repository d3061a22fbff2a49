# frozen_string_literal: true

require_relative "trace_case"

class RetentionTracerTest < TraceCase
  def test_a_snapshot_leaves_tracing_on
    with_tracer do |tracer|
      keep(10)
      earlier = tracer.snapshot
      keep_more(25)
      later = tracer.stop

      assert_equal [10, 35], [count(earlier), count(later)]
      assert_equal [0, 25], %w[keep keep_more].map { count(later.since(earlier), under: _1) }
    end
  end

  def test_reading_a_snapshot_adds_nothing_to_the_next
    output = script(<<~RUBY)
      tracer = PerfCounters::RetentionTracer.new
      tracer.start
      keep(3)
      earlier = tracer.snapshot
      KEPT.push(earlier.to_s, earlier.top, earlier.samples)
      p tracer.stop.since(earlier).samples.map(&:class_name).grep_v(/internal/)
    RUBY

    assert_equal "[]\n", output
  end

  def test_each_start_begins_afresh
    with_tracer do |tracer|
      keep(10)
      tracer.stop
      keep(10)
      tracer.start
      keep(3)

      assert_equal 3, count(tracer.stop)
    end
  end

  def test_misuse
    tracer = PerfCounters::RetentionTracer.new

    assert_nil tracer.stop
    assert_raises(StateError) { tracer.snapshot }
    assert_raises(StateError) { PerfCounters::RetentionTracer.allocate.start }
    with_tracer do |running|
      assert_raises(StateError) { running.start }
      assert_raises(TypeError) { Marshal.dump(running) }
      assert_nil running.dup.stop
      assert_nil running.clone.stop
      native = ObjectSpace.each_object(internal(:Native)::Tracer).first
      assert_raises(TypeError) { native.dup }
      assert_raises(TypeError) { native.class.allocate }
      assert_equal "#<PerfCounters::RetentionTracer (running)>", running.inspect
    end
  end

  def test_bad_options_raise_before_the_block_runs
    [{ threads: :some }, { gc: nil }, { out: "kept.bmp" }, { format: :bmp }].each do |options|
      assert_kind_of PerfCounters::Error, assert_raises(ArgumentError) { retained(**options) { flunk } }
    end
    assert_raises(PerfCounters::Error) { allocated(out: "/no/such/directory/made.txt") { flunk } }
    assert_raises(PerfCounters::Error) { PerfCounters::RetentionTracer.new(threads: 1) }
    assert_match(/trace_allocations needs a block/, assert_raises(ArgumentError) { allocated }.message)
  end

  def test_traces_nest
    inner = counted = nil
    outer = retained do
      keep(1)
      inner = retained { keep(2) && counted = allocated { keep(4) } }
    end

    assert_equal [7, 6, 4], [outer, inner, counted].map { count(_1) }
    assert_empty outer.samples.map(&:class_name).grep(/PerfCounters|TracePoint/)
  end

  def test_a_profile_and_a_measurement_work_inside
    counts = sampled = nil
    PerfCounters.measure(:allocations) { allocate(1) }
    profile = retained do
      sampled = PerfCounters.profile do
        counts = Array.new(2) { PerfCounters.measure(:allocations) { allocate(1_000) && GC.start } }.last
        keep(40)
        burn_cpu(0.05)
      end
    end

    assert_equal [40, { allocations: 1_000 }], [count(profile), counts]
    assert_includes sampled.to_collapsed, "burn_cpu"
  end

  def test_it_works_inside_a_profile_and_a_measurement
    made = kept = counts = nil
    sampled = PerfCounters.profile(frequency: 5_000) do
      counts = PerfCounters.measure(:allocations) { made = allocated { 50_000.times { Kept.new } } }
      kept = retained { keep(50_000) && burn_cpu(0.05) }
    end

    assert_equal [50_000, 50_000], [count(made), count(kept)]
    assert_includes made.total..(made.total + 20_000), counts[:allocations] # the rest load the gem and make the Profile
    assert_includes sampled.to_collapsed, "burn_cpu"
  end

  def test_other_threads_may_allocate_and_take_snapshots_meanwhile
    with_tracer do |tracer|
      Array.new(4) { Thread.new { 3.times { keep(100) && Thread.pass.then { tracer.snapshot } } } }.each(&:join)

      assert_equal 1_200, count(tracer.stop)
    end
  end
end
