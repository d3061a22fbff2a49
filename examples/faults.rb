# frozen_string_literal: true

# A program with one line that causes nearly all of its page faults. To find the line:
#
#   perf_counters profile -e page-faults -o faults.html -- ruby examples/faults.rb

class Inbox
  CAPACITY = 256 * 1024

  def initialize = @messages = []

  def receive(text)
    @messages << text.ljust(CAPACITY, "\0") # writes to 64 new pages for a message of a few bytes
  end

  # This takes more of the time, and touches no new memory.
  def checksum = @messages.sum { |message| message.sum + message.count("e") + message.sum(32) }
end

inbox = Inbox.new
300.times { |number| inbox.receive("message #{number}") }
puts "checksum #{inbox.checksum}"
