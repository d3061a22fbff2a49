# frozen_string_literal: true

require "test_helper"
require_relative "support/suites"

class GateExamplesTest < TestCase
  include Suites

  def test_the_comparison
    assert_match(/^\| allocations .*\n.*\n\| +\| tr +\| +1 \|/, example("compare.rb"))
  end

  def test_the_benchmark_ips_script
    assert_includes example("ips.rb"), "Comparison of allocations/i:"
  end

  def test_the_minitest_suite
    assert_match(/^4 runs, \d+ assertions, 0 failures, 0 errors, [12] skips/, example("minitest_suite.rb"))
  end

  private

  def example(name)
    run = run_suite(File.join(ROOT, "examples", name))

    assert_predicate run.status, :success?, run.out + run.err
    run.out
  end
end
