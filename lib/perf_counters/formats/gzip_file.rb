# frozen_string_literal: true

require "zlib"

module PerfCounters
  module Formats
    # Opens a gzip file only once it is known to be whole and of a sane size, which takes next to no memory.
    module GzipFile
      # The file is not one to read. The message says why.
      class Refused < StandardError; end

      MAGIC = "\x1f\x8b".b.freeze
      MAX_SIZE = 1 << 30
      CHUNK = 1 << 16

      class << self
        # Yields an IO of the unpacked bytes.
        def open(path)
          raise Refused, "it is not a regular file" unless File.stat(path).file? # it is read twice

          File.open(path, "rb") do |file|
            check_magic(file.read(MAGIC.size))
            check_contents(file.tap(&:rewind))
            yield Zlib::GzipReader.new(file.tap(&:rewind))
          end
        rescue Zlib::Error => e
          raise Refused, "it is damaged (#{e.message})"
        end

        private

        def check_magic(start)
          raise Refused, "it is empty" if start.nil?
          raise Refused, "it is in another format, and only .pb.gz files can be read" unless MAGIC.start_with?(start)
        end

        def check_contents(file)
          inflate = Zlib::Inflate.new(Zlib::MAX_WBITS + 16) # the 16 asks for gzip's header and checksum
          buffer = "".b
          until inflate.finished?
            raise Refused, "it is cut short" unless file.read(CHUNK, buffer)

            inflate.inflate(buffer) do |piece|
              piece.clear
              raise Refused, "it unpacks to over 1 GiB" if inflate.total_out > MAX_SIZE
            end
          end
          raise Refused, "something else follows the profile" if inflate.total_in < file.size
        ensure
          inflate.reset
          inflate.close
        end
      end
    end
  end
end
