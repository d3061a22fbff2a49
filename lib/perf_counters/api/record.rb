# frozen_string_literal: true

# The kernel's own samples.
module PerfCounters
  autoload :IBS, "#{File.dirname(__dir__)}/ibs"
  autoload :Recorder, "#{File.dirname(__dir__)}/recorder"
end
