# frozen_string_literal: true

require_relative "trace_case"

class TraceAllocationsTest < TraceCase
  def test_counts_objects_that_live_and_that_die
    profile = allocated do
      keep(30)
      100_000.times { Kept.new }
      GC.start
    end

    assert_equal :objects, profile.unit
    assert_equal [100_030, 100_030, 30], [count(profile), bytes(profile), count(profile, under: "keep")]
  end

  def test_the_total_is_that_of_gc_stat
    before = after = nil
    work = lambda do
      before = GC.stat(:total_allocated_objects)
      200.times { Class.new { attr_reader :a }.new.instance_eval("[a, 1.to_s]", __FILE__, __LINE__) }
      after = GC.stat(:total_allocated_objects)
    end
    profile = without_gc { Array.new(2) { allocated(threads: :current, &work) }.last } # the first fills call caches

    assert_equal after - before, profile.total
  end

  # From Ruby 3.4 on, GC.stat takes them for allocations.
  def test_objects_that_a_compaction_moves_are_not_counted
    work = -> { Array.new(20_000) { Kept.new }.each_slice(100).map(&:first).then { GC.compact } }

    assert_equal 20_000, count(allocated(&work))
    assert_in_delta allocated(&work).total, PerfCounters.measure(:allocations, &work)[:allocations], 20
  end

  def test_lines_are_those_of_objectspaces_tracer
    make = lambda do
      @kept << Kept.new
      @kept << [@kept.size]
      @kept << { @kept.size => 1 }
    end
    theirs = ObjectSpace.trace_object_allocations { make.call.map { ObjectSpace.allocation_sourceline(_1) } }
    profile = allocated(&make)

    assert_equal theirs, [Kept, Array, Hash].map { samples(profile, _1).first.frames.filter_map(&:line).last }
  end

  def test_a_class_that_is_freed_lends_its_name_to_no_other
    profile = allocated do
      10.times do |n|
        20.times { Module.new.const_set("Named#{n}", Class.new).new }
        GC.start
      end
    end

    assert_equal [20] * 10, Array.new(10) { count(profile, "#<Module>::Named#{_1}") }
  end
end
