# frozen_string_literal: true

module PerfCounters
  module Formats
    # Paths as people want to read them: from the project's directory, the gem's, or the standard library's.
    class Paths
      GEM = %r{gems/(?=[^/]+-(?:\d+\.|\h{12}/))} # rack-3.2.0, or from git rack-0123456789ab
      STANDARD = %r{lib(?:64)?/(?:[^/]+/)?ruby/(?:vendor_ruby|\d+\.\d+\.\d[^/]*)/}
      LIBRARY = %r{\A(?:<internal:)?\K.*/(?:#{GEM}|#{STANDARD})}

      def initialize(directory)
        @prefix = directory == "/" ? "" : "#{directory}/" if directory
      end

      def shorten(frame)
        path = frame.path
        path &&= path.match?(LIBRARY) ? path.sub(LIBRARY, "") : path.delete_prefix(@prefix.to_s)
        Frame.new(frame.label, path, frame.line)
      end

      # Whether the frame is the project's own code.
      def own?(frame)
        path = frame.path
        return false if path.nil? || path.start_with?("<", "(") || path.match?(LIBRARY)

        !path.start_with?("/") || (!@prefix.nil? && path.start_with?(@prefix))
      end
    end
  end
end
