# frozen_string_literal: true

# Makes a minitest suite end by printing each test's result code, message and location, as JSON.
require "json"
require "minitest/autorun"

results = {}
Minitest::CompositeReporter.prepend(Module.new do
  define_method(:record) do |result|
    name = result.name.sub(/\Atest_(\d+_)?/, "")
    results[name] = [result.result_code, result.failure&.message, result.failure&.location]
    super(result)
  end
end)
Minitest.after_run { puts "", JSON.generate(results) }
