# frozen_string_literal: true

source "https://rubygems.org"

gemspec

gem "benchmark-ips"
gem "memory_profiler"
gem "minitest"
gem "puma"
gem "rack"
gem "rake"
gem "rake-compiler"
gem "rbs"
gem "rspec"
gem "rubocop", "~> 1.39.0"
gem "stackprof"
