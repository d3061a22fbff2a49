# frozen_string_literal: true

module PerfCounters
  VERSION = "0.2.0"
end
