# frozen_string_literal: true

require "test_helper"
require_relative "support/installs"

# Every Ruby here is told that it runs on macOS, the one that builds the gem too.
class OffLinuxInstallCheck < TestCase
  include Installs

  SUITE = <<~RUBY
    require "minitest/autorun"
    require "perf_counters/minitest"

    class BudgetTest < Minitest::Test
      def test_allocations = assert_counters(allocations: 101) { Array.new(100) { Object.new } }
      def test_instructions = assert_counters(instructions: ..1) { Array.new(100) { Object.new } }
    end
  RUBY

  def test_it_installs_without_rust_counts_what_it_can_and_skips_the_rest
    File.write("#{scratch("home")}/darwin.rb", %(require "rbconfig"; RbConfig::CONFIG["host_os"] = "darwin23"))
    @env["RUBYOPT"] = "-r#{scratch("home")}/darwin.rb"
    provide_programs("make")
    provide_gems("rb_sys", "minitest")
    succeed(*install_command(package))

    assert_empty Dir.glob("#{gem_home}/**/*.so")
    assert_match(/\A\[true, true, false\]$/, succeed(@ruby, "-e", <<~RUBY))
      require "perf_counters"
      counts = PerfCounters.measure(:allocations, :task_clock) { Array.new(1000) { Object.new } }
      p [counts[:allocations].between?(1001, 1010), counts[:task_clock].positive?, PerfCounters.available?(:faults)]
    RUBY
    assert_match(/only on Linux.* 0 failures, 0 errors, 1 skips/m, succeed(@ruby, "-e", SUITE, "--", "--verbose"))
    assert_equal "perf_counters #{PerfCounters::VERSION}\n", succeed(*installed_cli, "--version")
    assert_match(/\Aperf_counters: .*Linux.*\n\z/, attempt(*installed_cli, "retained", "--", @ruby, "-e", "").err)
  end
end
