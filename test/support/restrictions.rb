# frozen_string_literal: true

require "tmpdir"

# The conditions that users run under. Each block runs in a forked child, and its children inherit the condition.
module Restrictions
  NOBODY = 65_534
  TRACEFS = "/sys/kernel/tracing"
  SYSCALLS = {
    "x86_64" => { prctl: 157, mount: 165, unshare: 272, perf_event_open: 298 },
    "aarch64" => { prctl: 167, mount: 40, unshare: 97, perf_event_open: 241 }
  }.fetch(RbConfig::CONFIG["host_cpu"])

  private

  def needs_root = Process.uid.zero? || skip("takes root")

  def as_nobody
    needs_root
    in_child do
      Process.groups = []
      Process::GID.change_privilege(NOBODY)
      Process::UID.change_privilege(NOBODY)
      system_call(:prctl, 4, 1) # PR_SET_DUMPABLE, as after an exec: /proc/self is its own again
      skip "nobody can't read this checkout" unless File.readable?(__FILE__)
      yield
    end
  end

  # A seccomp filter fails perf_event_open: with EPERM like Docker's, or with EACCES like paranoid 3.
  def with_perf_refused(error = Errno::EPERM)
    in_child do
      program = [[0x20, 0, 0, 0], # load the call's number
                 [0x15, 0, 1, SYSCALLS.fetch(:perf_event_open)], # if it is ours
                 [0x06, 0, 0, 0x5_0000 | error::Errno], # fail it
                 [0x06, 0, 0, 0x7fff_0000]].map { |instruction| instruction.pack("SCCL") }.join # else allow it
      system_call(:prctl, 38, 1, 0, 0, 0) # PR_SET_NO_NEW_PRIVS
      filter = [4, program].pack("Sx6P")
      system_call(:prctl, 22, 2, [filter].pack("P").unpack1("J")) # PR_SET_SECCOMP, SECCOMP_MODE_FILTER
      PerfCounters.release
      yield
    end
  end

  # tracefs is mounted, if need be in a mount namespace of the child's own.
  def with_tracefs
    needs_root
    in_child do
      mount_privately("tracefs", TRACEFS, "tracefs") unless File.directory?("#{TRACEFS}/events")
      yield
    end
  end

  # Yields the path of a `true` that becomes nobody at its exec.
  def with_set_user_id_program
    needs_root
    Dir.mktmpdir do |directory|
      IO.copy_stream(needs_program("true"), program = "#{directory}/true")
      File.chown(NOBODY, nil, program)
      File.chmod(0o4755, program)
      yield program
    end
  end

  # Only in the guest: on a host, other programs would feel it.
  def with_sysctl(name, value)
    needs_guest "it changes kernel.#{name}"
    path = "/proc/sys/kernel/#{name}"
    previous = File.read(path)
    File.write(path, value.to_s)
    PerfCounters.release
    yield
  ensure
    File.write(path, previous) if previous
    PerfCounters.release
  end

  def mount_privately(source, target, type, flags = 0)
    system_call(:unshare, 0x2_0000) # CLONE_NEWNS
    system_call(:mount, +"none", +"/", 0, 0x4_4000, 0) # MS_PRIVATE | MS_REC
    system_call(:mount, +source, +target, +type, flags, 0)
  rescue Errno::EPERM
    skip "can't mount here"
  end

  def system_call(name, *arguments)
    verbose = $VERBOSE
    $VERBOSE = nil # Kernel#syscall warns of its own age
    syscall(SYSCALLS.fetch(name), *arguments)
  ensure
    $VERBOSE = verbose
  end
end
