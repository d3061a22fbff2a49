# frozen_string_literal: true

# How often comparisons and assertions are right while other processes keep every core busy.
#
#   bin/with-ruby 3.4 bin/run bench/reliability.rb [compare] [ips] [allocations] [simulate] [guest]
#
# With no argument it runs every part, which takes several minutes.
require "benchmark/ips"
require "open3"
require_relative "support/reliability"

ROOT = File.expand_path("..", __dir__)
SUPPORT = "#{__dir__}/support/reliability.rb".freeze
TRIALS = Reliability::TRIALS
SIMULATE = [RbConfig.ruby, "#{ROOT}/exe/perf_counters", "simulate", "--", RbConfig.ruby].freeze

def with_busy_cores
  pids = Array.new(Etc.nprocessors) do
    spawn(RbConfig.ruby, "--disable-gems", "-e", "10_000_000.times {} while Process.ppid == #{Process.pid}")
  end
  yield
ensure
  pids&.each { |pid| Process.kill(:KILL, pid) && Process.wait(pid) }
end

def text_work(units) = units.times { "the quick brown fox".tr("aeiou", "_").split.join("-") }

def reports(job, units)
  job.report("a") { text_work(100) }
  job.report("b") { text_work(units) }
end

# The block gives the ratio and the verdict of one trial.
def tally(title, must = nil, &)
  ratios, verdicts = Array.new(TRIALS, &).transpose
  puts format("  %s: ratios from %.3f to %.3f; %s%s", title, *ratios.minmax,
              verdicts.tally.map { |verdict, times| "#{verdict} #{times}" }.join(", "), must && " (must: #{must})")
end

def compare_trial(units)
  entry = PerfCounters.compare(events: [:task_clock], time: 2) { |x| reports(x, units) }["b"]
  [entry.ratio(:task_clock), entry.verdict(:task_clock)]
end

# The same two seconds, and its own rule: "same-ish" where the errors overlap.
def ips_trial(units)
  a, b = Benchmark.ips(time: 0.8, warmup: 0.2, quiet: true) { |x| reports(x, units) }.entries
  direction = b.ips < a.ips ? "slower" : "faster"
  [a.ips.fdiv(b.ips), (a.ips - b.ips).abs < a.ips_sd + b.ips_sd ? "same-ish" : direction]
end

def compare
  puts "compare on task_clock, time: 2"
  tally("identical code", "less or more at most once") { compare_trial(100) }
  tally("a true +5%", "more at least 18 times") { compare_trial(105) }
end

def ips
  puts "benchmark-ips #{Benchmark::IPS::VERSION} on the same code, in the same time"
  tally("identical code") { ips_trial(100) }
  tally("a true +5%") { ips_trial(105) }
end

def allocations
  puts "Assertions on allocations"
  Reliability.growth(:allocations)
  RUBY_VERSION < "3.2" ? puts("  beside other threads: takes Ruby 3.2 or later") : beside_neighbours
end

def beside_neighbours
  threads = Array.new(3) { Thread.new { loop { KnownWork.allocate(100) || Thread.pass } } }
  work = proc { 4.times { KnownWork.allocate(250) || Thread.pass } }
  right, wrong = [1_000, 999].map do |count|
    200.times.count { Reliability.passes? { assert_counters(allocations: count, &work) } }
  end
  puts "  beside three allocating threads: n passed #{right} times in 200 (must: all), n - 1 #{wrong} (must: 0)"
ensure
  threads&.each { |thread| thread.kill.join }
end

# These are slow, and the clock means nothing to them, so they run beside the other parts and add to the load.
def in_background(title, *command)
  Thread.new do
    output, status = Open3.capture2e(*command, SUPPORT, "instructions")
    [title, output, *("  failed: #{status}" unless status.success?)]
  end
end

def simulate = in_background("Instructions under simulate", *SIMULATE)
def guest = in_background("Instructions in the guest", "#{ROOT}/bin/guest")

BACKGROUND = %w[simulate guest].freeze
FOREGROUND = %w[compare ips allocations].freeze
parts = ARGV.empty? ? FOREGROUND + BACKGROUND : ARGV
abort "The parts are: #{(FOREGROUND + BACKGROUND).join(" ")}" if (parts - FOREGROUND - BACKGROUND).any?

$stdout.sync = true
puts RUBY_DESCRIPTION
with_busy_cores do
  jobs = (BACKGROUND & parts).map { |part| send(part) }
  (FOREGROUND & parts).each { |part| send(part) }
  jobs.each { |job| puts job.value }
end
