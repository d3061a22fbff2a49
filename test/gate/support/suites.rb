# frozen_string_literal: true

require "fileutils"
require "json"
require "tmpdir"

# Runs real test suites in child processes, in a project directory of their own.
module Suites
  SWITCHES = %w[PERF_COUNTERS_STRICT PERF_COUNTERS_UPDATE PERF_COUNTERS_BASELINES].to_h { |name| [name, nil] }.freeze

  def setup
    needs_exact_counts
    @project = File.realpath(Dir.mktmpdir)
  end

  def teardown = @project && FileUtils.rm_rf(@project)

  private

  def suite_path(name) = File.expand_path("../fixtures/#{name}", __dir__)

  def run_suite(*arguments, env: {}, **options)
    run_ruby(*arguments, env: SWITCHES.merge(env), chdir: @project, **options)
  end

  # By test, its result code (".", "F", "S" or "E") and its message.
  def minitest_results(name, **options)
    run = run_suite("-r", File.join(__dir__, "json_results.rb"), suite_path(name), **options)
    JSON.parse(run.out.lines.grep(/\A\{/).last || flunk(run.out + run.err))
  end
end
