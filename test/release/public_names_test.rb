# frozen_string_literal: true

require "test_helper"
require "rbs"

# Whatever is public is supported for good, so nothing becomes public by accident.
class PublicNamesTest < TestCase
  Members = RBS::AST::Members
  Declarations = RBS::AST::Declarations
  UNIVERSAL = /#(initialize|inspect|to_s|==|hash)\z/

  def test_the_public_constants_and_methods_are_those_in_sig
    declared = signatures.flat_map { |declaration| names(declaration, nil) }.grep_v(UNIVERSAL).uniq - ["PerfCounters"]
    public_names = script_output("load #{File.join(__dir__, "surface.rb").dump}").split

    assert_equal [[], []], [public_names - declared, declared - public_names], "not in sig, and only in sig"
  end

  def test_the_top_level_gains_three_names
    run = run_ruby("-e", "before = Object.constants; require 'perf_counters'; puts (Object.constants - before).sort")

    assert_equal %w[Counter Event PerfCounters], run.out.split
  end

  def test_requiring_the_gem_is_silent_and_loads_no_other_library
    script = "before = $\".dup; require 'perf_counters'; puts ($\" - before).grep_v(/perf_counters|rbconfig/)"
    run = run_ruby("-w", "--disable-gems", "-e", script)

    assert_equal ["", "", true], [run.out, run.err, run.status.success?]
  end

  def test_requiring_the_gem_opens_no_event_and_reads_no_sysfs
    log = run_command(needs_program("strace"), "-f", "-e", "trace=%file,perf_event_open",
                      RbConfig.ruby, "-I", LIB, "-e", "File.exist?('from here'); require 'perf_counters'").err
    calls = log.partition("from here").last

    assert_includes calls, "perf_counters.so"
    refute_match(%r{"/sys/|perf_event_open}, calls)
  end

  private

  def signatures
    Dir.glob("#{ROOT}/sig/**/*.rbs").flat_map do |path|
      parsed = RBS::Parser.parse_signature(RBS::Buffer.new(name: Pathname(path), content: File.read(path)))
      parsed.first.is_a?(RBS::Buffer) ? parsed.last : parsed # RBS 3 adds the buffer and the directives
    end
  end

  def names(node, scope)
    case node
    when Declarations::Module, Declarations::Class
      name = [*scope, node.name].join("::")
      [name, *node.members.flat_map { |member| names(member, name) }]
    when Declarations::Constant then ["#{scope}::#{node.name}"]
    when Members::MethodDefinition then ["#{scope}#{node.singleton? ? "." : "#"}#{node.name}"]
    when Members::AttrReader then ["#{scope}##{node.name}"]
    when Members::AttrAccessor then ["#{scope}##{node.name}", "#{scope}##{node.name}="]
    else []
    end
  end
end
