# frozen_string_literal: true

require "test_helper"

# Whatever is public is supported for good, so nothing becomes public by accident.
class PublicNamesTest < TestCase
  UNIVERSAL = /#(initialize|inspect|to_s|==|hash)\z/

  def test_the_public_constants_and_methods_are_those_in_sig
    declared = names_from("declared_names.rb").grep_v(UNIVERSAL) - ["PerfCounters"]
    public_names = names_from("defined_names.rb")

    assert_equal [[], []], [public_names - declared, declared - public_names], "not in sig, and only in sig"
  end

  def test_the_top_level_gains_three_names
    run = run_ruby("-e", "before = Object.constants; require 'perf_counters'; puts (Object.constants - before).sort")

    assert_equal %w[Counter Event PerfCounters], run.out.split
  end

  def test_requiring_the_gem_is_silent_and_loads_no_other_library
    script = "before = $\".dup; require 'perf_counters'; puts ($\" - before).grep_v(/perf_counters|rbconfig/)"
    run = run_ruby("-w", "--disable-gems", "-e", script)

    assert_equal ["", "", true], [run.out, run.err, run.status.success?]
  end

  def test_requiring_the_gem_opens_no_event_and_reads_no_sysfs
    log = run_command(needs_program("strace"), "-f", "-e", "trace=%file,perf_event_open",
                      RbConfig.ruby, "-I", LIB, "-e", "File.exist?('from here'); require 'perf_counters'").err
    calls = log.partition("from here").last

    assert_includes calls, "perf_counters.so"
    refute_match(%r{"/sys/|perf_event_open}, calls)
  end

  private

  def names_from(script)
    run = run_ruby(File.join(__dir__, script))

    assert_predicate run.status, :success?, run.err
    run.out.split.uniq
  end
end
