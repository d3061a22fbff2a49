# frozen_string_literal: true

# For a CPU without 64-bit counters: GUEST_CPU=cortex-a72 bin/guest test/hardware/narrow_counters.rb

require "test_helper"

class NarrowCountersTest < TestCase
  def test_user_space_reads_fall_back_to_32_bits
    with_sysctl("perf_user_access", 1) do
      one, two, three = [1_000, 2_000, 3_000].map do |steps|
        Array.new(3) { PerfCounters.measure(:instructions) { spin(steps) }[:instructions] }.min
      end

      assert internal(:Native).probe(internal(:Plan).new([:instructions])), "it reads by system call"
      assert_operator two, :>, one
      assert_equal two - one, three - two
    end
  end
end
