# frozen_string_literal: true

module PerfCounters
  module CLI
    # While a command runs under us, signals are its business: we outlive it, and report.
    module Signals
      FORWARDED = %w[INT QUIT TERM HUP USR1 USR2].freeze
      FROM_THE_KEYBOARD = %w[INT QUIT].freeze

      class << self
        # Hands each signal's name to `handler` for the length of the block. One that is ignored, as under nohup,
        # stays so.
        def catching(names, handler)
          previous = names.to_h { |name| [name, trap(name) { handler.call(name) }] }
          previous.each { |name, old| trap(name, old) if old == "IGNORE" }
          yield
        ensure
          previous&.each { |name, old| trap(name, old) }
        end

        # Passes signals on for the length of the block, which is given a lambda to call with the command's pid.
        def forwarding
          pid = nil
          early = []
          catching(FORWARDED, ->(name) { pid ? forward(name, pid) : early << name }) do
            yield ->(started) { (pid = started).tap { early.each { |name| Process.kill(name, pid) } } }
          end
        end

        private

        def forward(name, pid)
          Process.kill(name, pid) unless FROM_THE_KEYBOARD.include?(name) && in_foreground?
        rescue Errno::ESRCH, Errno::EPERM
          nil
        end

        # Then the terminal has sent the signal to the command too.
        def in_foreground?
          fields = Host.read("/proc/self/stat").to_s.rpartition(") ").last.split
          fields[5].to_i == Process.getpgrp
        end
      end
    end
  end
end
