# frozen_string_literal: true

module PerfCounters
  # What {Recorder#run} returns, and documents.
  class RecordingSummary
    MEMBERS = %i[event collected lost throttled wakeups mean_period count status].freeze
    LOSS = "Samples are lost when a ring is full, or when a timer falls behind. Use more pages, or a longer period."

    attr_reader(*MEMBERS)

    def initialize(**members)
      @event, @collected, @lost, @throttled, @wakeups, @mean_period, @count, @status = members.fetch_values(*MEMBERS)
    end

    def to_h = MEMBERS.to_h { |member| [member, public_send(member)] }

    def to_s
      figures = ["#{Quantity.number(collected)} samples collected", "#{Quantity.number(lost)} lost",
                 "#{Quantity.number(wakeups)} wakeups", *("mean period #{Quantity.number(mean_period)}" if mean_period),
                 "count #{Quantity.number(count)}"]
      ["#{event}: #{figures.join(", ")}", *(LOSS if lost.positive?), *(throttling if throttled.positive?)].join("\n")
    end

    private

    def throttling
      "The kernel throttled sampling #{Quantity.number(throttled)} times, and took no samples meanwhile. " \
        "Use a longer period, or raise kernel.perf_event_max_sample_rate."
    end
  end
  private_constant :RecordingSummary
end
