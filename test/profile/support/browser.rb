# frozen_string_literal: true

require "fileutils"
require "io/nonblock"
require "io/wait"
require "json"
require "timeout"
require "tmpdir"

# A headless Chromium, driven through the DevTools protocol over a pipe.
class Browser
  FLAGS = %w[--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
             --disable-component-update --disable-sync --remote-debugging-pipe].freeze
  TIMEOUT = 300 # seconds; only a hang takes this long

  # One for all of a run's tests, since starting it is the slow part.
  def self.shared(program) = @shared ||= new(program).tap { |browser| Minitest.after_run { browser.quit } }

  def initialize(program)
    @owner = Process.pid
    @directory = Dir.mktmpdir
    commands, @input = IO.pipe.each(&:binmode)
    @output, replies = IO.pipe.each(&:binmode)
    [commands, replies].each { _1.nonblock = false }
    @pid = spawn(program, *FLAGS, *("--no-sandbox" if Process.euid.zero?), "--user-data-dir=#{@directory}",
                 3 => commands, 4 => replies, %i[out err] => File::NULL)
    [commands, replies].each(&:close)
    @id = 0
    @events = []
    @target = call("Target.createTarget", url: "about:blank").fetch("targetId")
    @session = call("Target.attachToTarget", targetId: @target, flatten: true).fetch("sessionId")
    %w[Page Runtime Network Log].each { call("#{_1}.enable") }
  end

  def visit(url, theme: "light", width: 1280, height: 800, scale: 1)
    call("Emulation.setDeviceMetricsOverride", width:, height:, deviceScaleFactor: scale, mobile: false)
    call("Emulation.setEmulatedMedia", features: [{ name: "prefers-color-scheme", value: theme }])
    @events.clear
    call("Page.navigate", url:)
    receive while events("Page.loadEventFired").empty?
    settle
  end

  def evaluate(expression)
    reply = call("Runtime.evaluate", expression:, returnByValue: true, awaitPromise: true)
    reply.key?("exceptionDetails") ? raise(reply.fetch("exceptionDetails").inspect) : reply.dig("result", "value")
  end

  def wait_for(expression)
    Timeout.timeout(TIMEOUT) { sleep 0.05 until evaluate(expression) }
  end

  def text(selector) = evaluate("document.querySelector(#{selector.to_json}).innerText")

  # @param point [Array(Numeric, Numeric)]
  def hover(point) = mouse("mouseMoved", point).then { settle }

  # @param target [String, Array(Numeric, Numeric)] a selector or a point
  def click(target)
    point = target.is_a?(String) ? centre(target) : target
    %w[mousePressed mouseReleased].each { mouse(_1, point, button: "left", clickCount: 1) }
    settle
  end

  def type(text) = call("Input.insertText", text:).then { settle }

  def press(key, **details)
    %w[keyDown keyUp].each { call("Input.dispatchKeyEvent", type: _1, key:, **details) }
    settle
  end

  def screenshot = call("Page.captureScreenshot").fetch("data").unpack1("m")

  # The URLs that the page has asked for, its own included.
  def requests = events("Network.requestWillBeSent").map { _1.dig("request", "url") }

  # Uncaught exceptions, and what the browser refused.
  def errors = events("Runtime.exceptionThrown") + events("Log.entryAdded").select { _1["entry"]["level"] == "error" }

  def quit
    return unless Process.pid == @owner

    @input.write(JSON.generate({ id: 0, method: "Browser.close" }), "\0")
    Process.wait(@pid)
    FileUtils.rm_rf(@directory)
  end

  private

  def settle = evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

  def centre(selector)
    evaluate("(({ x, y, width, height }) => [x + width / 2, y + height / 2])" \
             "(document.querySelector(#{selector.to_json}).getBoundingClientRect())")
  end

  def mouse(type, point, **details) = call("Input.dispatchMouseEvent", type:, x: point[0], y: point[1], **details)

  def events(name) = @events.select { _1["method"] == name }.map { _1["params"] }

  def call(method, **params)
    @input.write(JSON.generate({ id: @id += 1, sessionId: @session, method:, params: }.compact), "\0")
    reply = receive until reply && reply["id"] == @id
    reply.fetch("result") { raise "#{method}: #{reply["error"]}" }
  end

  def receive
    raise "Chromium hung" unless @output.wait_readable(TIMEOUT)

    line = @output.gets("\0", chomp: true) or raise "Chromium quit"
    JSON.parse(line).tap { @events << _1 if _1.key?("method") }
  end
end
