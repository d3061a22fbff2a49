# frozen_string_literal: true

module PerfCounters
  module Formats
    # Paths as people want to read them: from the project's directory, the gem's, or the standard library's.
    class Paths
      LIBRARY = %r{\A.*/(?:gems/(?=[^/]+-\h[^/]*/)|lib/(?:[^/]+/)?ruby/(?:vendor_ruby|\d+\.\d+\.\d[^/]*)/)}

      def initialize(directory)
        @prefix = directory == "/" ? "" : "#{directory}/" if directory
      end

      def shorten(frame)
        path = frame.path or return frame
        Frame.new(frame.label, path.match?(LIBRARY) ? path.sub(LIBRARY, "") : path.delete_prefix(@prefix.to_s), frame.line)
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
