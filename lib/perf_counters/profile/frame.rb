# frozen_string_literal: true

require_relative "utf8"

module PerfCounters
  # One level of a stack. A C function, and the class that ends a memory profile's stack, have no path or line.
  Frame = Struct.new(:label, :path, :line) do
    def self.clean(label, path = nil, line = nil)
      new(Utf8.from(label) || "(unnamed)", Utf8.from(path), (line unless line&.zero?)).freeze
    end

    # Nobody can edit a C function, or the methods that Ruby itself has in Ruby.
    def source? = !path.nil? && !path.start_with?("<internal:", "<cfunc>")

    def to_s = Utf8.printable(path ? "#{label} (#{[path, *line].join(":")})" : label)
  end
  private_constant :Frame
end
