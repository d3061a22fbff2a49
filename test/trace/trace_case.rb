# frozen_string_literal: true

require "test_helper"
require "objspace"
require "tmpdir"

# What the tests of tracing share.
class TraceCase < TestCase
  Kept = Struct.new(:value)
  StateError = PerfCounters::StateError

  def setup
    needs_tracer
    needs_exact_counts
    # A Ractor from an earlier test is counted for a moment after its last word.
    sleep 0.01 while Ractor.count > 1
    @kept = []
  end

  private

  def retained(...) = PerfCounters.trace_retained(...)
  def allocated(...) = PerfCounters.trace_allocations(...)

  def keep(count) = count.times { @kept << Kept.new }
  def keep_more(count) = count.times { @kept << Kept.new }

  # The samples of one class, and perhaps only those with a method of this name on the stack.
  def samples(profile, klass = Kept, under: nil)
    profile.samples.select do |sample|
      sample.class_name == klass.to_s && (under.nil? || sample.frames.any? { _1.label.end_with?("##{under}") })
    end
  end

  def count(...) = samples(...).sum(&:count)
  def bytes(...) = samples(...).sum(&:weight)
  def size_of(objects) = objects.sum { ObjectSpace.memsize_of(_1) }

  def with_tracer(**options)
    tracer = PerfCounters::RetentionTracer.new(**options)
    tracer.start
    yield tracer
  ensure
    tracer.stop
  end

  # A thread's stack goes with it, and so does any stray pointer there that would keep an object alive.
  def in_thread(&) = Thread.new(&).join && nil

  # For what might crash, or changes the process for good. The script has `trace`, `Kept`, `KEPT`, `keep` and `count`.
  def script(source, *flags)
    script_output(<<~RUBY + source, *flags)
      Kept = Struct.new(:value)
      KEPT = []
      def trace(...) = PerfCounters.trace_retained(...)
      def keep(count) = count.times { KEPT << Kept.new }
      def count(profile) = profile.samples.select { _1.class_name == "Kept" }.sum(&:count)
    RUBY
  end

  def yjit_flags = defined?(RubyVM::YJIT) ? %w[--yjit --yjit-call-threshold=1] : skip("this Ruby has no YJIT")
end
