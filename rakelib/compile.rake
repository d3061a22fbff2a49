# frozen_string_literal: true

ruby_minor = RUBY_VERSION[/\d+\.\d+/]

# Each Ruby builds in a directory of its own. rb_sys would keep the one that it inherits from another Ruby's rake.
target = File.expand_path("../target/ruby-#{ruby_minor}", __dir__)
ENV["CARGO_TARGET_DIR"] = ENV["RB_SYS_CARGO_TARGET_DIR"] = target

require "rb_sys/extensiontask"

# rb_sys watches the cdylib's own sources only.
workspace_task = Class.new(RbSys::ExtensionTask) do
  def source_files = super.include("ext/perf_kernel/src/**/*.rs")
end

workspace_task.new("perf_counters", Gem::Specification.load("perf_counters.gemspec")) do |ext|
  # A cross build adds the directory for each Ruby by itself.
  ext.lib_dir = ext.cross_compile ? "lib/perf_counters" : "lib/perf_counters/#{ruby_minor}"
end

# Most of a first build is bindgen, which is the same for every Ruby. Cargo redoes the crates that aren't.
task "rb_sys:env:default" do
  built = FileList["target/ruby-*/release/libperf_counters.so"].first
  next if built.nil? || File.exist?("#{target}/release")

  mkdir_p target
  sh "cp", "-a", File.dirname(built), target
end
