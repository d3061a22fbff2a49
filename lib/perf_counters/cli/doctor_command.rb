# frozen_string_literal: true

require "json"
require_relative "../doctor"

module PerfCounters
  module CLI
    # `perf_counters doctor`
    class DoctorCommand < Command
      SUMMARY = "Say what works here, why the rest doesn't, and the fix"
      USAGE = "[--json]"
      EXAMPLE = "perf_counters doctor"

      MARKS = { true => ["ok", 32], false => ["no", 31], nil => ["--", 2] }.freeze

      private

      def define(parser) = parser.on("--json", "Print JSON") { @json = true }

      def run(arguments)
        raise Bad.argument("doctor takes no arguments, but was given #{arguments.first.inspect}") if arguments.any?

        doctor = Doctor.new
        Command.print(@json ? JSON.pretty_generate(doctor.to_h) : text(doctor))
      end

      def text(doctor)
        rows = doctor.findings.flat_map do |name, finding|
          first, *more = Refusal.sentences([finding.detail, *finding.fix].join("\n"))
          [[MARKS[finding.ok].first, Doctor::CHECKS[name], first], *more.map { |line| ["", "", line] }]
        end
        defaults = doctor.default_events.map { |key, source| "#{key} (#{source})" }.join(", ")
        [*Table.render(rows).map { |line| paint(line) }, "", "PerfCounters.measure { } counts #{defaults}."]
      end

      def paint(line)
        mark, colour = MARKS.values.find { |word, _| line.start_with?(word) }
        mark && colour?($stdout) ? line.sub(mark, "\e[#{colour}m#{mark}\e[0m") : line
      end
    end
  end
end
