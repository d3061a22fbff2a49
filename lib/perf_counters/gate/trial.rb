# frozen_string_literal: true

module PerfCounters
  module Gate
    # Counts a block so that the result repeats. Noise only ever adds, so the least of several runs counts.
    class Trial
      EMPTY = proc {}
      EMPTY_RUNS = 3
      CACHED_SIZES = (23..1031).step(16).to_a.freeze # with a NUL, the sizes that glibc's malloc has caches for

      attr_reader :choice

      def initialize(events, warmup: 1, repeat: 3, gc: false)
        @warmup = Option.count(:warmup, warmup, from: 0)
        @repeat = Option.count(:repeat, repeat, from: 1)
        @gc = gc
        @choice = EventChoice.new(events)
      end

      # @yieldreturn [Proc] the work of one run; what it takes to make it is not counted
      # @return [Hash{Symbol => Integer, Float, nil}] an Integer if any run was counted exactly
      def counts
        return {} if @choice.events.empty?

        least(Array.new(@warmup + @repeat) { run(yield) }.drop(@warmup)).to_h do |key, count|
          [key, count && [count - overhead(key), 0 * count].max]
        end
      end

      # What an empty block counts.
      def overhead(key)
        @overhead ||= least(Array.new(EMPTY_RUNS) { PerfCounters.measure(*@choice.events, &EMPTY) })
        @overhead[key].to_i
      end

      def summary(subject = "The block")
        runs = @warmup + @repeat
        "#{subject} ran #{runs == 1 ? "once" : "#{runs} times"}: #{@warmup} to warm up, then #{@repeat} counted" \
          "#{", of which the least is shown" if @repeat > 1}. GC was #{@gc ? "on" : "held off"}."
      end

      private

      def run(work)
        fill_malloc_caches
        return PerfCounters.measure(*@choice.events, &work) if @gc

        GcHold.during do
          GcHold.collect
          PerfCounters.measure(*@choice.events, &work)
        end
      end

      # Where a cache is empty and the nearest free chunk is a little too large, malloc takes its slow path on every
      # call, for good. That added 1.6% to a JSON round trip in one process and not in the next.
      def fill_malloc_caches
        CACHED_SIZES.each do |size|
          filler = " " * size
          Array.new(8) { String.new.prepend(filler) }.each(&:clear) # an empty String has no room, and must malloc
        end
      end

      def least(runs)
        @choice.keys.to_h do |key|
          counts = runs.filter_map { |run| run&.fetch(key) }
          [key, counts.grep(Integer).min || counts.min]
        end
      end
    end
  end
end
