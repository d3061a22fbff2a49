# frozen_string_literal: true

module PerfCounters
  module Gate
    # A check, in RSpec's protocol for matchers. It has no `and` or `or`: those run one matcher inside the other's
    # block, where it would be counted.
    class Matcher
      attr_reader :failure_message
      alias failure_message_when_negated failure_message

      def initialize(gate, example)
        @gate = gate
        @example = example
      end

      def matches?(block) = holds?(block, negated: false)
      def does_not_match?(block) = holds?(block, negated: true)

      def description = @gate.description
      def supports_block_expectations? = true

      private

      def holds?(block, negated:)
        raise Bad.argument("counters are those of a block: write expect { work }") unless block.is_a?(Proc)

        outcome = @gate.check(negated:, &block)
        @failure_message = outcome.failure
        return false if @failure_message

        @example.skip(outcome.skip_reason) if outcome.skip_reason && !failed_already?
        true
      end

      # Inside aggregate_failures, a skip would hide the failures gathered so far.
      def failed_already?
        notifier = RSpec::Support.failure_notifier
        notifier.respond_to?(:failures) && notifier.failures.any?
      end
    end
  end
end
