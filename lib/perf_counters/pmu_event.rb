# frozen_string_literal: true

require_relative "terms"

module PerfCounters
  # An event that sysfs defines: `pmu/terms/`, or a bare alias. Finds the PMUs that it means.
  class PmuEvent
    # These have no aliases, so the PMU's name is the event's.
    IBS_PMUS = %w[ibs_op ibs_fetch].freeze

    def initialize(name, sysfs)
      @name = name
      @sysfs = sysfs
    end

    # @return [Array<EventConfig>, nil] nil if the name is not of this kind
    def configs
      return with_terms(@name.body, "") if IBS_PMUS.include?(@name.folded)
      return bare_alias unless @name.body.include?("/")

      parts = %r{\A([^/,]+)/([^/]*)/\z}.match(@name.body)
      raise @name.unknown("write one event as pmu/term=value,.../ and then u, k or nothing") unless parts

      with_terms(parts[1].strip, parts[2])
    end

    private

    def bare_alias
      owners = @sysfs.pmus.select { |pmu| EventName.pick(pmu.aliases, @name.body) && pmu.type }
      return if owners.empty?

      owners &= @sysfs.cores if owners.intersect?(@sysfs.cores)
      families = (owners - @sysfs.cores).map { |pmu| pmu.name.sub(/_\d+\z/, "") }.uniq
      if families.size > 1 # their sum would mean nothing
        raise @name.unknown("several PMUs have it", near: families.map { |family| "#{family}/#{@name.body}/" })
      end

      owners.map { |pmu| encode(pmu, @name.body) }
    end

    # Where a pattern matches PMUs of several kinds, perf uses those that understand the terms.
    def with_terms(pattern, terms)
      errors = []
      configs = matching(EventName.fold(pattern)).filter_map do |pmu|
        encode(pmu, terms)
      rescue UnknownEventError => e
        errors << e
        nil
      end
      configs.empty? ? raise(errors.first || no_such_pmu(pattern)) : configs
    end

    def encode(pmu, terms) = @sysfs.config_on(pmu, **Terms.new(@name, pmu, core: @sysfs.cores.include?(pmu)).encode(terms))

    # As in perf, `uncore_imc`, `imc` and `uncore_imc_*` all mean every uncore_imc_N.
    def matching(pattern)
      exact = @sysfs.pmus.select { |pmu| EventName.fold(pmu.name) == pattern }
      (exact.empty? ? @sysfs.pmus.select { |pmu| member?(pmu, pattern) } : exact).select(&:type)
    end

    def member?(pmu, pattern)
      name = EventName.fold(pmu.name)
      [name, name.delete_prefix("uncore_")].any? do |full|
        File.fnmatch?(pattern, full) || (!pattern.match?(/_\d+\z/) && full.sub(/_?\d+\z/, "") == pattern)
      end
    end

    def no_such_pmu(pattern)
      folded = EventName.fold(pattern)
      if IBS_PMUS.include?(folded)
        @name.unavailable("this machine has no #{folded} PMU. Instruction-Based Sampling needs an AMD CPU " \
                          "(family 10h or later) on bare metal, with IBS enabled in the firmware.")
      elsif folded == "cpu" && @sysfs.cores.empty?
        @name.unavailable("this machine has no hardware PMU, like most VMs and CI runners. #{Refusal::SIMULATE}")
      else
        near = folded == "cpu" ? @sysfs.cores.map(&:name) : Spelling.near(pattern, @sysfs.pmus.map(&:name))
        @name.unknown("this machine has no PMU named #{pattern}", near:)
      end
    end
  end
end
