# frozen_string_literal: true

# Performance tests. Where there is no PMU those on instructions skip, unless they are run like this:
#
#   perf_counters simulate -- ruby examples/minitest_suite.rb
#
# The baseline's test skips until PERF_COUNTERS_UPDATE=1 has recorded it.
require "minitest/autorun"
require "perf_counters/minitest"

class WordIndex
  def initialize(words)
    @positions = words.each_index.group_by { |position| words[position] }
  end

  def include?(word) = @positions.key?(word)
end

class WordIndexTest < Minitest::Test
  def words(count) = Array.new(count) { |number| "word#{number}" }

  def test_a_lookup_allocates_nothing
    index = WordIndex.new(words(1_000))

    assert_counters(allocations: 0) { index.include?("word7") }
  end

  def test_a_lookup_does_not_scan
    index = WordIndex.new(words(1_000))

    assert_counters(instructions: ..5_000) { index.include?("missing") }
  end

  def test_indexing_is_linear
    assert_counters_growth(:linear, :allocations, sizes: [100, 1_000], setup: method(:words)) do |list|
      WordIndex.new(list)
    end
  end

  def test_indexing_has_not_become_slower
    list = words(1_000)

    assert_counters_baseline("word-index", :instructions, :allocations) { WordIndex.new(list) }
  end
end
