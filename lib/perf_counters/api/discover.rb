# frozen_string_literal: true

# What the generic events need is loaded now, so that they work in a Ractor and with no descriptors left.
require_relative "../catalog"
require_relative "../catalog/arm"
require_relative "../catalog/event_name"
require_relative "../catalog/generic_events"
require_relative "../catalog/pmu"
require_relative "../catalog/sysfs"

# Finding events.
module PerfCounters
  autoload :EventList, "#{File.dirname(__dir__)}/catalog/event_list"
  autoload :Libpfm, "#{File.dirname(__dir__)}/catalog/libpfm"
  autoload :PmuEvent, "#{File.dirname(__dir__)}/catalog/pmu_event"
  autoload :Spelling, "#{File.dirname(__dir__)}/catalog/spelling"
  autoload :Tracefs, "#{File.dirname(__dir__)}/catalog/tracefs"
  private_constant :EventList, :Libpfm, :PmuEvent, :Spelling, :Tracefs

  # Every event that has a name on this machine, whether or not it can be counted here. Each answers to:
  #
  # - `name`: a String that {measure} takes.
  # - `kind`: `:vm`, or one of {EventConfig}'s.
  # - `pmu`, `unit`, `description`: Strings, or nil where there is none.
  # - `available?`: opens the event to find out, which for a tracepoint takes tens of milliseconds.
  #
  # @example
  #   PerfCounters.events.select { |event| event.kind == :software && event.available? }.map(&:name)
  # @return [Array<#name, #kind, #pmu, #unit, #description, #available?>]
  def self.events = EventList.new.to_a
end
