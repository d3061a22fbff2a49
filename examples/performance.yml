# A GitHub Actions workflow that fails a pull request whose code costs more. Copy it to .github/workflows/.
name: Performance

on:
  pull_request:
  workflow_dispatch: # a run that is started by hand records the baselines

permissions:
  contents: read

jobs:
  counters:
    runs-on: ubuntu-24.04 # not ubuntu-latest: a new C library changes the counts
    timeout-minutes: 30
    env:
      PERF_COUNTERS_STRICT: "1" # a missing event or baseline fails, instead of skipping
      PERF_COUNTERS_UPDATE: ${{ github.event_name == 'workflow_dispatch' && '1' || '0' }}
    steps:
      - uses: actions/checkout@v4

      - name: Install Valgrind, and libclang to build the gem
        run: sudo apt-get update && sudo apt-get install -y --no-install-recommends valgrind libclang-dev

      - name: Install Rust, to build the gem
        run: rustup toolchain install stable --profile minimal && rustup default stable

      - uses: ruby/setup-ruby@v1
        with:
          ruby-version: "3.4.8" # in full: baselines belong to one release of Ruby
          bundler-cache: true

      - name: Run the performance tests
        run: bundle exec perf_counters simulate -- bundle exec rake test TEST='test/performance/**/*_test.rb'

      - name: Offer the new baselines for download
        if: github.event_name == 'workflow_dispatch'
        uses: actions/upload-artifact@v4
        with:
          name: perf_baselines
          path: test/perf_baselines
