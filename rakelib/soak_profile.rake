# frozen_string_literal: true

namespace :soak do
  desc "Take a million samples on each Ruby, half of them under YJIT where there is one (RUBIES, SAMPLES)"
  task :profile do
    samples = Integer(ENV.fetch("SAMPLES", 1_000_000))
    ENV.fetch("RUBIES", "3.1 3.2 3.3 3.4 4.0").split.each do |version|
      run = ["bin/with-ruby", version, "bin/run"]
      modes = system(*run, "-e", "exit !!defined?(RubyVM::YJIT)") ? [[], ["--yjit"]] : [[]]
      modes.each { |flags| sh(*run, *flags, "test/soak/profile.rb", (samples / modes.size).to_s) }
    end
  end
end
