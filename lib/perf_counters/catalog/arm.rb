# frozen_string_literal: true

module PerfCounters
  # Arm's driver opens any raw code, and one that the core lacks counts 0. For the architecture's own codes, sysfs
  # says which the core has.
  module Arm
    ARCHITECTURAL = [0x0000..0x003f, 0x4000..0x403f].freeze

    class << self
      # Whether the config is a code that means the same on every Arm core.
      def architectural?(config)
        config.kind == :core && config.type >= Sysfs::RAW && config.pmu.to_s.match?(/\Aarmv[89]/) &&
          ARCHITECTURAL.any? { |codes| codes.cover?(code(config)) }
      end

      # Raises if this machine would open the config and count nothing.
      def check(key, config)
        return unless architectural?(config)

        pmu = Pmu.new(Host::DEVICES, config.pmu)
        codes = pmu.aliases.filter_map { |name| pmu.definition(name)&.slice(/\Aevent=(0x\h+)\z/, 1)&.hex }
        return if codes.empty? || codes.include?(code(config))

        raise Refusal.error(key, "this CPU (#{pmu.name}) doesn't implement Arm's event 0x#{code(config).to_s(16)}, " \
                                 "which would count 0. See what it has: perf_counters list")
      end

      private

      def code(config) = config.config & 0xffff
    end
  end
  private_constant :Arm
end
