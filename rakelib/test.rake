# frozen_string_literal: true

require "rake/testtask"

desc "Run the tests on this machine (TEST=pattern picks files)"
Rake::TestTask.new(test: :compile) do |task|
  task.libs << "test"
  task.pattern = "test/**/*_test.rb"
end

namespace :test do
  desc "Run the Rust tests"
  task(:rust) { sh "cargo test --locked --quiet --package perf_kernel" }

  desc "Run test/hardware in the emulated arm64 machine"
  task :guest do
    sh "bin/guest test/hardware/all.rb"
    sh({ "GUEST_CPU" => "cortex-a72" }, "bin/guest test/hardware/narrow_counters.rb")
  end
end
