# frozen_string_literal: true

require "mkmf"

unless RbConfig::CONFIG["host_os"].include?("linux")
  # There is no perf here, and the rest of the gem is plain Ruby.
  File.write("Makefile", dummy_makefile(__dir__).join)
  return
end

unless system(ENV.fetch("CARGO", "cargo"), "--version", out: File::NULL, err: File::NULL)
  abort <<~TEXT
    perf_counters: cargo was not found. Building from source takes Rust 1.94 or later (https://rustup.rs)
    and libclang (Debian and Ubuntu: apt-get install libclang-dev). The precompiled gems need neither.
  TEXT
end

require "rb_sys/mkmf"

create_rust_makefile("perf_counters/perf_counters") do |config|
  config.auto_install_rust_toolchain = false # or rb_sys would pipe a download into sh
  config.extra_cargo_args = ["--locked"]
end
