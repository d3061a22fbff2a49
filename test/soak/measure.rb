# frozen_string_literal: true

# Takes ARGV[0] measurements over short-lived threads and forks. Descriptors, mappings and memory must end level.

require "perf_counters/namespaced"
require_relative "../support/known_work"

class MeasureSoak
  include KnownWork

  THREADS = 4
  EACH = 250
  ROUND = (THREADS + 1) * EACH
  LEEWAY = { descriptors: 0, mappings: 16, resident_kib: 2_048 }.freeze
  HARDWARE = %i[instructions].select { PerfCounters.available?(_1) }.freeze
  # More kinds than a thread keeps open, so that some are closed and opened again.
  EVENTS = [[], %i[task_clock], %i[allocations], %i[context_switches], %i[gc_runs wall_time], HARDWARE].freeze

  def run(wanted)
    rounds = wanted / ROUND
    (rounds / 10).times { round }
    warm = footprint
    (rounds - (rounds / 10)).times { round }
    last = footprint

    puts RUBY_DESCRIPTION, "  #{rounds * ROUND} measurements, in #{rounds * THREADS} threads and #{rounds} forks"
    last.each { |name, value| puts "  #{name}: #{warm[name]} after a tenth, #{value} at the end" }
    abort "It leaks." if last.any? { |name, value| value > warm[name] + LEEWAY[name] }
  end

  private

  def round
    threads = Array.new(THREADS) { Thread.new { measurements } }
    child = fork { exit!(measurements && true) }
    threads.each(&:join)
    abort "a child failed: #{Process.last_status}" unless Process.wait2(child).last.success?
  end

  def measurements
    EACH.times do |number|
      counts = count(number, [:page_faults, *EVENTS[number / 25 % EVENTS.size]]) { touch_pages(2) }
      raise "wrong counts: #{counts}" unless counts.values.all?(Integer) && counts[:page_faults] >= 2
    end
  end

  # Each way that a measurement can end, being abandoned included.
  def count(number, events, &)
    return PerfCounters.measure(events:, threads: number == 1 ? :all : :current, &) if number % 5 != 0

    measurement = PerfCounters::Measurement.new(events:).tap(&:start)
    catch(:out) { PerfCounters.measure(events:) { throw :out, yield } }
    number.even? ? measurement.stop : measurement.read
  end

  def footprint
    sleep 4 if RUBY_VERSION < "3.3" # until Ruby has let go of its spare native threads
    2.times { GC.start }
    { descriptors: Dir.children("/proc/self/fd").size, mappings: File.foreach("/proc/self/maps").count,
      resident_kib: File.read("/proc/self/status")[/^VmRSS:\s*(\d+)/, 1].to_i }
  end
end

MeasureSoak.new.run(Integer(ARGV.fetch(0)))
