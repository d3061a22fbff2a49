# frozen_string_literal: true

# Comparing code. The integrations with benchmark-ips, minitest, RSpec and Rack share the private classes named here.
module PerfCounters
  autoload :Comparison, File.expand_path("../comparison", __dir__)
  autoload :Contest, File.expand_path("../comparison/contest", __dir__)
  autoload :Cost, File.expand_path("../cost", __dir__)
  autoload :EventChoice, File.expand_path("../event_choice", __dir__)
  autoload :GcHold, File.expand_path("../gc_hold", __dir__)
  autoload :Option, File.expand_path("../option", __dir__)
  private_constant :Contest, :Cost, :EventChoice, :GcHold, :Option

  # Compares blocks by what one call of each costs. They take turns in short batches, in random order, so that whatever
  # else the machine is doing falls on all alike.
  #
  # GC runs only between rounds, unless `:gc_runs` or `:gc_time` is among the events. An event that can't be counted
  # here is dropped, and listed in {Comparison#unavailable}.
  #
  # @example
  #   result = PerfCounters.compare do |x|
  #     x.report("gsub") { text.gsub("a", "b") }
  #     x.report("tr") { text.tr("a", "b") }
  #   end
  #   puts result
  #   result["tr"].verdict(:task_clock) # => :less
  #
  # @param events [Array<Symbol, String, Counter>] by default whichever of instructions, task_clock and allocations
  #   can be counted here
  # @param time [Numeric] seconds for the whole comparison
  # @param threshold [Numeric] the relative difference that is too small to matter
  # @yieldparam x [#report] takes each block with its label; the first is the baseline
  # @return [Comparison]
  # @raise [UnavailableError] if none of the events can be counted
  def self.compare(events: nil, time: 2, threshold: 0.01, &reports)
    Contest.new(events:, time:, threshold:, &reports).run
  end
end
