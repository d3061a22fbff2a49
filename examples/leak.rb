# frozen_string_literal: true

# A leak hunt. Both of this app's hashes fill up at first, but only one of them never stops.

require "perf_counters"

class App
  def initialize
    @templates = {}
    @sessions = {}
  end

  def call(request)
    template = @templates[request % 20] ||= "<h1>Page #{request % 20}</h1>#{"<p>%<user>s</p>" * 200}"
    session = @sessions["visitor-#{request}"] ||= { user: "guest #{request}" }
    format(template, session)
  end
end

app = App.new
tracer = PerfCounters::RetentionTracer.new
tracer.start

1_000.times { |request| app.call(request) }
warm = tracer.snapshot # by now, the caches that are bounded are full

1_000.times { |request| app.call(1_000 + request) }
growth = tracer.stop.since(warm)

puts growth
growth.write(ARGV.first) if ARGV.first # such as leak.html, for a flame graph
