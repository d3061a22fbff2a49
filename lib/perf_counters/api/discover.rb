# frozen_string_literal: true

# What the generic events need is loaded now, so that they work in a Ractor and with no descriptors left.
require_relative "../generic_events"
require_relative "../event_name"
require_relative "../pmu"
require_relative "../sysfs"
require_relative "../catalog"

# Finding events.
module PerfCounters
  autoload :EventList, "#{File.dirname(__dir__)}/event_list"
  autoload :Libpfm, "#{File.dirname(__dir__)}/libpfm"
  autoload :PmuEvent, "#{File.dirname(__dir__)}/pmu_event"
  autoload :Spelling, "#{File.dirname(__dir__)}/spelling"
  autoload :Tracefs, "#{File.dirname(__dir__)}/tracefs"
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
