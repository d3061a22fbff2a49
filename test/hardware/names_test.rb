# frozen_string_literal: true

require "test_helper"
require_relative "../support/machines"

class HardwareNamesTest < TestCase
  include Machines

  def setup = needs_guest("it takes an Arm PMU and libpfm4's Arm build")

  def test_each_kind_of_name_counts_the_same_instructions
    counts = PerfCounters.measure(:instructions, "inst_retired", "r8", "armv8_pmuv3/event=8/u") { spin(10_000) }

    assert_operator counts.values.min, :>, 100_000
    assert_in_delta counts.values.min, counts.values.max, 500
  end

  def test_an_architectural_event_that_the_core_lacks_is_unavailable
    error = assert_raises(PerfCounters::UnavailableError) { PerfCounters.measure("r3") {} }

    assert_match(/would count 0/, error.message)
  end

  def test_the_list_has_the_pmus_events
    event = PerfCounters.events.find { _1.name == "armv8_pmuv3/inst_retired/" }

    assert_equal [:core, true], [event.kind, event.available?]
  end

  # By Arm's manuals. libpfm4 picks its table once for each process, so each model gets a new one.
  def test_libpfm_has_the_codes_of_each_neoverse
    { "arm_n1" => { "L1D_CACHE_REFILL" => 3, "inst_retired" => 8, "ll_cache_miss_rd" => 0x37, "sample_pop" => 0x4000 },
      "arm_v1" => { "L1D_CACHE_REFILL" => 3, "stall_backend_mem" => 0x4005 },
      "arm_n2" => { "L1D_CACHE_REFILL" => 3, "br_mis_pred_retired" => 0x22 } }.each do |model, codes|
      script = "c = PerfCounters::Catalog.new(devices: ARGV.shift); p ARGV.map { c.encode(_1)[0].to_a.first(4) }"
      run = run_ruby("--disable-gems", "-rperf_counters", "-e", script, tree({}), *codes.keys,
                     env: { "LIBPFM_FORCE_PMU" => model })

      assert_equal "#{codes.values.map { [4, _1, 0, 0] }}\n", run.out, run.err
    end
  end
end
