# frozen_string_literal: true

# Reading a sampled profile, and two methods to tell apart in one.
module Sampling
  module_function

  def major = yield(3)
  def minor = yield(1)

  # Yields 3 from inside `major` and 1 from inside `minor`, turn about.
  def three_to_one(rounds, &)
    rounds.times do
      major(&)
      minor(&)
    end
  end

  # A profile of the block, and what `measure` counted of the same run.
  def profile_and_count(event, &)
    PerfCounters.measure(event) {} # opening the counter is work too
    profiler = PerfCounters::Profiler.new(event:).tap(&:start)
    counted = PerfCounters.measure(event, &)[event]
    [profiler.stop, counted]
  ensure
    profiler&.stop
  end

  # The weight of the samples that have the method, or other frame, anywhere on their stack.
  def weight_in(profile, name)
    label = /(\A|[#.])#{Regexp.escape(name)}\z/
    profile.samples.select { |sample| sample.frames.any? { label.match?(_1.label) } }.sum(&:weight)
  end

  def percent_in(profile, name) = 100.0 * weight_in(profile, name) / profile.total

  def sample_count(profile) = profile.samples.sum(&:count)

  def weights_by_thread(profile) = profile.samples.group_by(&:thread).transform_values { _1.sum(&:weight) }

  def assert_three_to_one(profile, points: 3)
    assert_in_delta 75, percent_in(profile, "major"), points, profile.to_s
    assert_in_delta 25, percent_in(profile, "minor"), points, profile.to_s
  end
end
