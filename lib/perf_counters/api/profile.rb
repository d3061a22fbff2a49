# frozen_string_literal: true

# Profiles: what the sampler and the memory tracers return, and the files that they are saved in.
module PerfCounters
  autoload :Profile, File.expand_path("../profile", __dir__)
  autoload :ProfileData, File.expand_path("../profile/data", __dir__)
  autoload :Collecting, File.expand_path("../profile/collecting", __dir__)
  autoload :Destination, File.expand_path("../profile/destination", __dir__)
  autoload :Formats, File.expand_path("../formats", __dir__)
  private_constant :ProfileData, :Collecting, :Destination, :Formats
end
