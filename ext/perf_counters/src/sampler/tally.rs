//! Adds samples up by thread and stack, so that memory grows with distinct stacks and not with samples.

use std::ffi::c_int;

use magnus::gc::Marker;
use magnus::{Error, RHash, Ruby};
use perf_kernel::overflow::Amount;
use rb_sys::VALUE;
use rustc_hash::FxHashMap;

use super::capture::Leftovers;
use crate::stacks::{Stack, Stacks, Text};

const GC: &str = "(garbage collection)";
const UNSAMPLED: &str = "(after the last sample)";

type Totals = FxHashMap<Stack, Amount>;

#[derive(Default)]
struct Thread {
    /// Until its trigger is closed.
    native_id: Option<i32>,
    totals: Totals,
}

#[derive(Default)]
pub struct Tally {
    stacks: Stacks,
    /// A Thread is kept alive while it is here, since signals may still make Ruby look at it.
    threads: FxHashMap<VALUE, Thread>,
    by_native_id: FxHashMap<i32, VALUE>,
    /// The threads that are done with, by label.
    filed: FxHashMap<Text, Totals>,
    unseen_frame: Option<String>,
    enabled: u64,
    running: u64,
    fed_back: bool,
    pub lost: u64,
    pub signal_taken: bool,
}

impl Tally {
    /// `unseen_frame` labels the time in which overflows are silent.
    pub fn new(unseen_frame: Option<String>) -> Self {
        Self { unseen_frame, ..Self::default() }
    }

    pub fn threads(&self) -> Vec<VALUE> {
        self.threads.keys().copied().collect()
    }

    pub fn native_id(&self, thread: VALUE) -> Option<i32> {
        self.threads.get(&thread)?.native_id
    }

    pub fn begin(&mut self, thread: VALUE, id: i32) {
        self.threads.entry(thread).or_default().native_id = Some(id);
        self.by_native_id.insert(id, thread);
    }

    /// # Safety
    /// As for [`Stacks::intern`].
    pub unsafe fn add(&mut self, id: i32, amount: Amount, codes: &[VALUE], lines: &[c_int]) {
        if let Some(thread) = self.by_native_id.get(&id).and_then(|thread| self.threads.get_mut(thread)) {
            // SAFETY: the caller's promise.
            *thread.totals.entry(unsafe { self.stacks.intern(codes, lines) }).or_default() += amount;
        }
    }

    /// Adds what a native thread has left, so that its total is all that its counter moved.
    pub fn end(&mut self, id: i32, Leftovers { deferred, in_gc, unseen, remainder }: Leftovers) {
        let Some(thread) = self.by_native_id.remove(&id).and_then(|thread| self.threads.get_mut(&thread)) else {
            return;
        };
        thread.native_id = None;
        let unsampled = Amount { weight: deferred.weight + remainder.moved, count: 0 };
        for (label, amount) in [(Some(GC), in_gc), (self.unseen_frame.as_deref(), unseen), (Some(UNSAMPLED), unsampled)]
        {
            if let Some(label) = label.filter(|_| amount.weight > 0) {
                *thread.totals.entry(self.stacks.push_label(Stack::default(), label)).or_default() += amount;
            }
        }
        self.lost += deferred.count;
        self.enabled += remainder.enabled;
        self.running += remainder.running;
        self.fed_back |= remainder.fed_back;
    }

    /// Lets go of a thread, and keeps its samples under `label`.
    pub fn file(&mut self, thread: VALUE, label: Text) {
        let Some(thread) = self.threads.remove(&thread).filter(|thread| !thread.totals.is_empty()) else { return };
        let totals = self.filed.entry(label).or_default();
        thread.totals.into_iter().for_each(|(stack, amount)| *totals.entry(stack).or_default() += amount);
    }

    pub fn mark(&self, marker: &Marker) {
        self.stacks.mark(marker);
        // SAFETY: each was alive when it was added, and has been marked ever since.
        self.threads.keys().for_each(|&thread| unsafe { rb_sys::rb_gc_mark(thread) });
    }

    /// Roughly its bytes on the heap.
    pub fn memsize(&self) -> usize {
        let totals = self.filed.values().chain(self.threads.values().map(|thread| &thread.totals));
        self.stacks.memsize() + totals.map(Totals::capacity).sum::<usize>() * size_of::<(Stack, Amount)>()
    }

    pub fn export(&self, ruby: &Ruby) -> Result<RHash, Error> {
        let (frames, parents, node_frames) = self.stacks.export(ruby)?;
        let samples = ruby.ary_new();
        for (label, totals) in &self.filed {
            let label = label.to_ruby(ruby);
            for (stack, amount) in totals {
                samples.push((stack.node(), amount.weight, amount.count, label))?;
            }
        }

        let results = ruby.hash_new();
        let key = |name| ruby.to_symbol(name);
        results.aset(key("frames"), frames)?;
        results.aset(key("parents"), parents)?;
        results.aset(key("node_frames"), node_frames)?;
        results.aset(key("samples"), samples)?;
        results.aset(key("lost"), self.lost)?;
        results
            .aset(key("coverage"), if self.enabled == 0 { 1.0 } else { self.running as f64 / self.enabled as f64 })?;
        results.aset(key("fed_back"), self.fed_back)?;
        results.aset(key("signal_taken"), self.signal_taken)?;
        Ok(results)
    }
}
