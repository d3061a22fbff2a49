# frozen_string_literal: true

require "test_helper"
require "perf_counters/gate"
require_relative "support/suites"

class BaselineFileTest < TestCase
  include Suites

  # These files are as the first release wrote them. Never change them: users have committed their like.
  FORMAT_1 = File.join(__dir__, "fixtures/format_1")
  RENDER = { "ruby-3.1.2 aarch64 no-jit perf" => { "instructions" => 4_170_829 },
             "ruby-3.4.8 x86_64 yjit simulated" => { "branch_misses" => 212, "instructions" => 9_692_172 },
             "ruby-3.4.8 x86_64 yjit vm" => { "allocations" => 1_204 } }.freeze

  def test_files_of_format_1_are_found_and_read
    assert_equal RENDER, file("render", FORMAT_1).read
    assert_equal({ "ruby-4.0.6 x86_64 no-jit vm" => { "allocations" => 7 } },
                 file("Orders#index (50 rows)", FORMAT_1).read)
  end

  def test_the_file_is_sorted_whatever_the_order_of_updates
    RENDER.flat_map { |key, counts| counts.map { [key, *_1] } }.reverse_each { |count| file.update([count]) }

    assert_equal fixture, File.read(path)
  end

  def test_entries_are_keyed_by_ruby_architecture_jit_and_source
    jit = defined?(RubyVM::YJIT) && RubyVM::YJIT.enabled? ? "yjit" : "no-jit"
    here = "ruby-#{RUBY_VERSION} #{Etc.uname[:machine]} #{jit} vm"
    elsewhere = [here.sub(RUBY_VERSION, "3.0.0"), here.sub(/ \S+/, " riscv64"), here.sub(jit, "mjit"), "#{here}x"]
    file.update(elsewhere.map { |key| [key, "allocations", 0] })

    assert_includes check.skip_reason, here.inspect
    file.update([[here, "allocations", 0]])

    assert_includes check.failure, "but counted 5"
  end

  def test_updates_on_two_branches_merge
    git = ->(*words) { assert_predicate run_command(needs_program("git"), *words, chdir: @project).status, :success? }
    %w[base ours theirs].each { |name| File.write(path(name), fixture) }
    file("ours").update([[RENDER.keys[1], "instructions", 1]])
    file("theirs").update([[RENDER.keys[2], "allocations", 2]])
    git.call("merge-file", "ours.json", "base.json", "theirs.json")

    assert_equal [4_170_829, 212, 1, 2], file("ours").read.values.flat_map(&:values)
  end

  def test_any_name_is_safe_and_has_a_file_of_its_own
    names = ["a", "A", "a b", "a-b", "a/b", "a_b", "../a", "/etc/a", ".", "..", "", " ", "a\0", "a\n", "-rf", "con",
             "a.json", "é", "e\u0301", "\xFF", "\xFE".b, "表".encode("Shift_JIS"), "b".encode("UTF-16LE"),
             "x" * 999, "x" * 1_000]
    names.each_with_index { |name, index| file(name).update([["key", "event", index]]) }

    assert_equal([*0...names.size], names.map { |name| file(name).read.dig("key", "event") })
    assert_equal names.size, Dir.children(@project).map(&:downcase).uniq.size
    Dir.each_child(@project) { |name| assert_match(/\A(?!con\.)[a-z0-9_][a-z0-9_+-]{0,80}\.json\z/, name) }
  end

  def test_parallel_workers_lose_nothing
    record = ->(key) { 5.times { |count| file.update([[key, "event#{count}", count]]) } }
    workers = Array.new(3) do |process|
      fork do
        Array.new(2) { |thread| Thread.new("#{process} #{thread}", &record) }.each(&:join)
        exit!(0)
      end
    end
    workers.each { |pid| Process.wait(pid) }

    assert_equal [5] * 6, file.read.values.map(&:size)
  end

  def test_a_kill_in_mid_write_loses_nothing_and_leaves_no_lock
    File.write(path, fixture)
    pid = fork do
      Process.setrlimit(:CORE, 0)
      Process.setrlimit(:FSIZE, 100) # the kernel ends the process at byte 100
      trap("XFSZ", "SYSTEM_DEFAULT")
      file.update([["new", "event", 1]])
    ensure
      exit!(0)
    end

    assert_equal Signal.list["XFSZ"], Process.wait2(pid).last.termsig
    file.update([["other", "event", 2]])

    assert_equal RENDER.merge("other" => { "event" => 2 }), file.read
  end

  def test_a_bom_or_crlf_reads_the_same
    ["\uFEFF#{fixture}", fixture.gsub("\n", "\r\n"), "\uFEFF#{fixture}".encode("UTF-16LE"),
     fixture.chomp].each do |text|
      File.binwrite(path, text)

      assert_equal RENDER, file.read
    end
  end

  def test_a_file_that_cannot_be_trusted_is_named_and_not_overwritten
    { "<<<<<<< HEAD\n#{fixture}=======\n>>>>>>> main\n" => "merge markers",
      fixture.sub('"format": 1', '"format": 2') => "has format 2",
      fixture + (" " * 1_000_000) => "over 1 MB",
      fixture[0, 90] => "is not JSON", "" => "is empty", "[" * 9_999 => "is not JSON",
      "[]" => "is not a baseline", '{"format": 1}' => "is not a baseline",
      fixture.sub("1204", '"1,204"') => "whole counts",
      fixture.sub("1204", "-1") => "whole counts" }.each do |text, cause|
      File.write(path, text)
      [-> { file.read }, -> { file.update([["key", "event", 1]]) }].each do |use|
        assert_match(/#{Regexp.escape(path)} .*#{cause}/, assert_raises(PerfCounters::StateError, &use).message)
      end

      assert_equal text, File.read(path)
    end
  end

  def test_damage_gives_our_error_or_counts
    seconds = ENV.fetch("FUZZ_SECONDS", 0).to_f
    random = Random.new(seconds.zero? ? 1 : Random.new_seed)
    deadline = Time.now + seconds
    (1..).each do |round|
      text = fixture.b
      random.rand(1..3).times { text[random.rand(text.size), random.rand(3)] = random.bytes(random.rand(3)) }
      File.binwrite(path, text)
      begin
        file.update([["key", "event", 1]])

        assert file.read.values.flat_map(&:values).all?(Integer)
      rescue PerfCounters::StateError
        assert_equal text, File.binread(path)
      rescue StandardError => e
        flunk "seed #{random.seed}: #{e.inspect} on #{text.inspect}"
      end
      break if round >= 300 && Time.now > deadline
    end
  end

  private

  def file(name = "render", directory = @project) = internal(:Gate)::BaselineFile.new(directory, name)
  def path(name = "render") = File.join(@project, "#{name}.json")
  def fixture = File.read(File.join(FORMAT_1, "render.json"))

  def check
    in_child do
      ENV.update(SWITCHES.merge("PERF_COUNTERS_BASELINES" => @project))
      internal(:Gate)::Baseline.new("render", [:allocations], homes: [], tolerance: 0).check { allocate(5) }
    end
  end
end
