# frozen_string_literal: true

require "net/http"

# A real Puma, in this process, on a free port of the loopback interface.
module LoopbackPuma
  HOST = "127.0.0.1"

  def self.installed? = Gem::Specification.find_all_by_name("puma").any?

  # Yields the port.
  def self.serve(app, threads: 8)
    require "puma"
    require "puma/server"
    log = Puma.const_defined?(:LogWriter) ? nil : Puma::Events.strings
    options = { min_threads: threads, max_threads: threads, environment: "production" }
    options[:log_writer] = Puma::LogWriter.strings unless log
    server = Puma::Server.new(app, log, options)
    port = server.add_tcp_listener(HOST, 0).addr[1]
    server.run
    yield port
  ensure
    server&.stop(true)
  end

  # One connection, past any proxy that the environment names, on which no request is repeated.
  def self.connect(port, &) = Net::HTTP.start(HOST, port, nil, max_retries: 0, &)
end
