# frozen_string_literal: true

require "open3"
require "rbconfig"

# Running code in other processes.
module Processes
  LIB = File.expand_path("../../lib", __dir__)
  EXE = File.expand_path("../../exe/perf_counters", __dir__)
  TIMEOUT = 300 # seconds; only a hang takes this long

  Run = Struct.new(:out, :err, :status)

  private

  # Runs the block in a forked child and returns its value. Its assertions, skips and errors are the test's own.
  def in_child
    reader, writer = IO.pipe.each(&:binmode)
    pid = fork do
      writer.write(Marshal.dump([yield, nil, assertions]))
    rescue Exception => e # rubocop:disable Lint/RescueException
      writer.write(Marshal.dump([nil, e, assertions]))
    ensure
      exit!(0)
    end
    writer.close
    reply = reader.read
    flunk "the child died: #{Process.last_status}" if Process.wait(pid) && reply.empty?
    value, error, self.assertions = Marshal.load(reply) # rubocop:disable Security/MarshalLoad
    error ? raise(error) : value
  ensure
    reader.close
  end

  def run_command(*command, env: {}, stdin: "", **options)
    Open3.popen3(env, *command, **options) do |input, output, errors, waiter|
      readers = [output, errors].map { |io| Thread.new { io.read } }
      input.write(stdin)
      input.close
      unless waiter.join(TIMEOUT)
        Process.kill(:KILL, waiter.pid)
        flunk "hung: #{command.join(" ")}"
      end
      Run.new(*readers.map(&:value), waiter.value)
    end
  end

  # A new Ruby with the gem and KnownWork on its load path.
  def run_ruby(*arguments, **options) = run_command(RbConfig.ruby, "-I", LIB, "-I", __dir__, *arguments, **options)

  def run_cli(*arguments, **options) = run_ruby(EXE, *arguments, **options)

  # Runs a script in a new Ruby that has loaded the gem, expects it to succeed, and returns what it printed.
  def script_output(source, *flags, **options)
    libraries = %w[-rperf_counters -rknown_work -rauto_compact]
    run = run_ruby(*flags, *libraries, "-e", "include KnownWork", "-e", source, **options)

    assert_predicate run.status, :success?, run.out + run.err
    run.out
  end
end
