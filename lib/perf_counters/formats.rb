# frozen_string_literal: true

module PerfCounters
  # The files that a profile is saved in. Each class takes a ProfileData, and its `render` returns the bytes.
  #
  # They load when a file is written, so that the json and zlib that they need stay out of what is being measured.
  module Formats
    autoload :Collapsed, "#{__dir__}/formats/collapsed"
    autoload :Html, "#{__dir__}/formats/html"
    autoload :Pprof, "#{__dir__}/formats/pprof"
    autoload :PprofReader, "#{__dir__}/formats/pprof_reader"
    autoload :Speedscope, "#{__dir__}/formats/speedscope"
    autoload :Text, "#{__dir__}/formats/text"

    NAMES = %i[html pprof speedscope text collapsed].freeze
    ENDINGS = {
      ".html" => :html, ".pb.gz" => :pprof, ".speedscope.json" => :speedscope, ".txt" => :text,
      ".collapsed" => :collapsed, ".folded" => :collapsed, ".stackcollapse" => :collapsed
    }.freeze

    class << self
      # The name of the class for `format`, or without one for the ending of `path`.
      def choose(path, format) = (format.nil? ? by_ending(path) : by_name(format)).capitalize

      # A user's path as a String.
      def path(path)
        File.path(path)
      rescue TypeError
        raise Bad.type("a path is a String or a Pathname, not #{path.inspect}")
      rescue ArgumentError, EncodingError => e
        raise Bad.argument("#{path.inspect} is not a path: #{e.message}")
      end

      private

      def by_name(format)
        NAMES.find { _1 == format || _1.name == format } ||
          raise(Bad.argument("unknown format #{format.inspect}: use #{NAMES.map(&:inspect).join(", ")}"))
      end

      def by_ending(path)
        ENDINGS.find { |ending, _| path.b.downcase.end_with?(ending) }&.last ||
          raise(Bad.argument("unknown format for #{path.inspect}: end the name in #{ENDINGS.keys.join(", ")}"))
      end
    end
  end
end
