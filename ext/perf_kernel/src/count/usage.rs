//! getrusage(2) and the CPU clocks, which count some software events where perf is refused.

use std::fs;
use std::sync::OnceLock;

use super::scale::UNKNOWN;
use crate::sys;

/// What the kernel accounts for without being asked. Each is a word of the snapshot, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    /// Nanoseconds on a CPU.
    CpuTime,
    /// Page faults of both kinds.
    Faults,
    /// Page faults that needed no I/O.
    MinorFaults,
    /// Page faults that needed I/O.
    MajorFaults,
    /// Context switches, voluntary or not.
    Switches,
}

pub const WORDS: usize = 5;

/// Reads the usage of one thread, or of this process.
#[derive(Debug)]
pub struct Accountant {
    thread: Option<i32>,
    needs_clock: bool,
    needs_counts: bool,
    /// What the thread had used when it ended.
    last: OnceLock<[u64; WORDS]>,
}

impl Accountant {
    pub fn new(thread: Option<i32>, wanted: &[Usage]) -> Self {
        Self {
            thread,
            needs_clock: wanted.contains(&Usage::CpuTime),
            needs_counts: wanted.iter().any(|&usage| usage != Usage::CpuTime),
            last: OnceLock::new(),
        }
    }

    /// A snapshot, taken on the counted thread or on another.
    pub fn read(&self, on_owner: bool) -> [u64; WORDS] {
        if let Some(&last) = self.last.get() {
            return last;
        }
        let counts = || match self.thread {
            None => rusage(libc::RUSAGE_SELF),
            Some(_) if on_owner => rusage(libc::RUSAGE_THREAD),
            Some(thread) => from_proc(thread),
        };
        let [minor, major, switches] = self.needs_counts.then(counts).flatten().unwrap_or([UNKNOWN; 3]);
        let time = self.needs_clock.then(|| self.cpu_time()).flatten().unwrap_or(UNKNOWN);
        [time, minor.saturating_add(major), minor, major, switches]
    }

    /// Called on the counted thread as it ends.
    pub fn freeze(&self) {
        _ = self.last.set(self.read(true));
    }

    /// rusage has times too, but only as fine as the scheduler's tick.
    fn cpu_time(&self) -> Option<u64> {
        // The kernel's encoding of a thread's scheduler clock, as pthread_getcpuclockid(3) makes it.
        sys::clock(self.thread.map_or(libc::CLOCK_PROCESS_CPUTIME_ID, |thread| !thread << 3 | 6))
    }
}

fn rusage(who: i32) -> Option<[u64; 3]> {
    // SAFETY: it is all integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: `usage` is valid for writing.
    let ok = unsafe { libc::getrusage(who, &mut usage) } == 0;
    ok.then_some([usage.ru_minflt, usage.ru_majflt, usage.ru_nvcsw + usage.ru_nivcsw].map(|count| count as u64))
}

/// The same numbers for another thread, which getrusage can't give.
fn from_proc(thread: i32) -> Option<[u64; 3]> {
    let read = |file| fs::read(format!("/proc/self/task/{thread}/{file}")).ok();
    let (stat, status) = (read("stat")?, read("status")?);
    let (stat, status) = (String::from_utf8_lossy(&stat), String::from_utf8_lossy(&status));

    let after_name: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let field = |index: usize| after_name.get(index)?.parse().ok();
    let line = |name| status.lines().find_map(|line| line.strip_prefix(name))?.trim().parse::<u64>().ok();
    Some([field(7)?, field(9)?, line("voluntary_ctxt_switches:")? + line("nonvoluntary_ctxt_switches:")?])
}
