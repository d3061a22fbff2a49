# frozen_string_literal: true

require "test_helper"
require "tmpdir"

# Input far beyond each limit is refused under a cap on memory and CPU time. test/profile has those of saved profiles.
class LimitsTest < TestCase
  REFUSALS = {
    "PerfCounters.measure(events: Array.new(200_000) { PerfCounters::Counter.new(_1, 1, 2) }) {}" => /most is 256/,
    'PerfCounters.measure("x" * 20_000_000) {}' => /4 KiB/,
    'PerfCounters.measure("cs," * 5_000_000) {}' => /4 KiB/,
    'PerfCounters.stat("cpu/#{"a=1," * 5_000_000}/") {}' => /4 KiB/, # rubocop:disable Lint/InterpolationCheck
    "PerfCounters.measure(:cs, cpu: 0..2**60) {}" => /CPU \d+ is offline/,
    "PerfCounters.measure(:cs, pid: 2**60) {}" => /process id/,
    "PerfCounters.profile(frequency: 10**12) {}" => /limit/,
    "PerfCounters.profile(period: 2**70) {}" => /period/,
    'PerfCounters::Recorder.new(event: :faults, pages: 2**40).run(["true"])' => /pages/,
    'PerfCounters::Recorder.new(event: :faults, pages: 2**20).run(["true"])' => /pages/
  }.freeze

  REFUSALS.each.with_index(1) do |(call, message), number|
    define_method("test_refusal_#{number}") { assert_match message, refusal(call), call }
  end

  def test_a_huge_baseline
    Dir.mktmpdir do |directory|
      File.open("#{directory}/render.json", "w") { |file| file.truncate(10 << 30) }
      call = <<~RUBY
        require "perf_counters/minitest"
        Minitest::Test.new("name").assert_counters_baseline("render", :allocations) {}
      RUBY

      assert_match(/over 1 MB/, refusal(call, env: { "PERF_COUNTERS_BASELINES" => directory }))
    end
  end

  def test_a_huge_list_of_cpus
    run = run_cli("stat", "-C", "0-99999999999", "--", "true", rlimit_cpu: 5)

    assert_match(/not a list of CPUs/, run.err)
  end

  private

  def refusal(call, **options) = script_output(<<~RUBY, rlimit_cpu: 5, **options)
    Process.setrlimit(:AS, (File.read("/proc/self/status")[/VmSize:\\s*(\\d+)/, 1].to_i << 10) + (256 << 20))
    begin
      #{call}
    rescue PerfCounters::Error => e
      print e.message.bytesize < 1_000 ? e.message : "a message of \#{e.message.bytesize} bytes"
    end
  RUBY
end
