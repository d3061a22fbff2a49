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

  def test_the_workflow_is_valid_and_is_the_one_in_the_docs
    workflow = File.join(ROOT, "examples/performance.yml")

    assert_includes File.read(File.join(ROOT, "docs/ci.md")), File.readlines(workflow).drop(1).join
    run = run_command(needs_program("actionlint"), workflow)

    assert_predicate run.status, :success?, run.out + run.err
  end

  private

  def example(name)
    run = run_suite(File.join(ROOT, "examples", name))

    assert_predicate run.status, :success?, run.out + run.err
    run.out
  end
end
