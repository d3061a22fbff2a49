# frozen_string_literal: true

require_relative "trace_case"

class LeakExampleTest < TraceCase
  def test_it_blames_the_line_that_leaks_and_not_the_cache
    example = File.join(ROOT, "examples/leak.rb")
    leak, cache = ["@sessions[", "@templates["].map { |code| File.readlines(example).index { _1.include?(code) } + 1 }

    Dir.mktmpdir do |dir|
      run = run_ruby("-w", example, "#{dir}/leak.pb.gz")
      lines = PerfCounters::Profile.load("#{dir}/leak.pb.gz").top(within: example)

      assert_equal "", run.err
      assert_includes run.out, "leak.rb:#{leak}"
      assert_equal [leak, 3_000], [lines.first.line, lines.first.count]
      refute_includes lines.map(&:line), cache
    end
  end
end
