# frozen_string_literal: true

require "mkmf"

unless RbConfig::CONFIG["host_os"].include?("linux")
  # There is no perf here, and the rest of the gem is plain Ruby.
  File.write("Makefile", dummy_makefile(__dir__).join)
  return
end

needed = File.read("#{__dir__}/../../Cargo.toml")[/^rust-version = "(.+)"/, 1]
found = begin
  IO.popen([ENV.fetch("CARGO", "cargo"), "--version"], err: File::NULL, &:read)[/\d+\.\d+/]
rescue SystemCallError
  nil
end

# An old cargo would only say that it can't parse the manifest.
if found.nil? || Gem::Version.new(found) < Gem::Version.new(needed)
  abort <<~TEXT
    perf_counters: #{found ? "cargo #{found} is too old" : "cargo was not found"}.
    Building from source takes Rust #{needed} or later (https://rustup.rs) and libclang (Debian and Ubuntu:
    apt-get install libclang-dev; Fedora: dnf install clang-devel). The precompiled gems need neither.
  TEXT
end

require "rb_sys/mkmf"

create_rust_makefile("perf_counters/perf_counters") do |config|
  config.auto_install_rust_toolchain = false # or rb_sys would pipe a download into sh
  config.extra_cargo_args = ["--locked"]
end
