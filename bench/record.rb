# frozen_string_literal: true

# Recorder beside `perf record`, each with its default ring, at 50,000 samples a second and more. It fails if Recorder
# loses a page fault. A clock's losses are only shown: some kernels count a timer's missed periods among them.

require "open3"
require "perf_counters/namespaced"
require "rbconfig"
require "tmpdir"

ROUNDS = 3
SECONDS = 2
EXE = File.expand_path("../exe/perf_counters", __dir__)

# The command writes its own CPU time to a file, so that the recorder's can be told from it.
SCRIPT = <<~RUBY.freeze
  include KnownWork
  deadline = Time.now + #{SECONDS}
  due = nil
  %s while Time.now < deadline
  File.write(ARGV.first, Process.times.then { _1.utime + _1.stime })
RUBY
PACED = "(touch_pages(250); due = (due || Time.now) + 0.005; nil while Time.now < due)"
CASES = { "50,000 page faults a second" => ["page-faults", 1, PACED],
          "page faults flat out" => ["page-faults", 1, "touch_pages(256)"],
          "cpu-clock every 20 us" => ["cpu-clock", 20_000, "spin(10_000)"] }.freeze

def in_process(event, period, command, _output)
  by_cpu = Hash.new(0)
  summary = PerfCounters::Recorder.new(event:, period:).run(command) { |sample| by_cpu[sample.cpu] += 1 }
  [by_cpu.values.sum, summary.lost, summary.throttled]
end

def command_line(event, period, command, output)
  log, = Open3.capture2e(RbConfig.ruby, "-I#{__dir__}/../lib", EXE, "record", "-e", event, "-c", period.to_s,
                         "-o", output, "--", *command)
  [/([\d,]+) samples/, /([\d,]+) lost/, /throttled sampling ([\d,]+)/].map { log[_1, 1].to_s.delete(",").to_i }
end

def perf_record(event, period, command, output)
  system("perf", "record", "-q", "-N", "-B", "--no-bpf-event", "--sample-cpu", "-e", event, "-c", period.to_s,
         "-o", output, "--", *command, exception: true)
  lambda do # counted afterwards, outside the time taken
    stats, = Open3.capture2e("perf", "report", "--stats", "-i", output)
    by_event = stats.split(/^\S+ stats:/).last
    [stats[/ SAMPLE events: +(\d+)/, 1], by_event[/LOST_SAMPLES events: +(\d+)/, 1],
     stats[/ THROTTLE events: +(\d+)/, 1]].map(&:to_i)
  end
end

def cpu_seconds = Process.times.to_a.sum

# Samples, lost, throttled, and the recorder's own CPU seconds.
def take(tool, event, period, work)
  Dir.mktmpdir do |directory|
    command = [RbConfig.ruby, "--disable-gems", "-r#{__dir__}/../test/support/known_work", "-e", format(SCRIPT, work),
               "#{directory}/cpu"]
    before = cpu_seconds
    figures = send(tool, event, period, command, "#{directory}/output")
    own = cpu_seconds - before - File.read("#{directory}/cpu").to_f
    [*(figures.respond_to?(:call) ? figures.call : figures), own]
  end
end

tools = { "Recorder#run" => :in_process, "perf_counters record" => :command_line }
system("perf", "--version", out: File::NULL) ? tools["perf record"] = :perf_record : warn("perf is not installed")

losses = CASES.sum do |title, (event, period, work)|
  rounds = Array.new(ROUNDS) { tools.transform_values { |tool| take(tool, event, period, work) } }
  totals = tools.keys.to_h { |name| [name, rounds.map { _1[name] }.transpose.map(&:sum)] }
  puts "#{title}, #{ROUNDS} rounds of #{SECONDS} s",
       "                          samples/s      lost  throttled  recorder's CPU"
  totals.each do |name, (samples, lost, throttled, cpu)|
    puts format("  %-22s %10d %9d %10d %9.2f us a sample", name, samples / ROUNDS / SECONDS, lost, throttled,
                cpu * 1e6 / samples)
  end
  event == "page-faults" ? totals.fetch("Recorder#run")[1] : 0
end
abort "Recorder lost #{losses} samples" if losses.positive?
