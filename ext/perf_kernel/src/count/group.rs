//! Events that the kernel schedules together, and that are read together.

use std::os::fd::AsRawFd;

use super::cpu::ThisCpu;
use super::page::Page;
use super::scale::UNKNOWN;
use crate::descriptor::{Descriptor, Mapping};
use crate::fork::Generation;
use crate::sys::{self, Result};

/// Where read(2) puts the time enabled, in either format.
pub const ENABLED: usize = 1;
/// Where read(2) puts the time running, in either format.
pub const RUNNING: usize = 2;
const HEADER: usize = 3;

/// A leader and its siblings. Its snapshot is what read(2) gives: `count, enabled, running` for a lone event, and
/// `size, enabled, running, counts...` in the group format.
#[derive(Debug)]
pub struct Group {
    members: Vec<Descriptor>,
    /// Each member's page and the word of its count, outermost first. Empty where only read(2) works.
    pages: Vec<(Mapping, usize)>,
    generation: Generation,
}

impl Group {
    pub fn new(leader: Descriptor) -> Self {
        Self { members: vec![leader], pages: Vec::new(), generation: Generation::current() }
    }

    pub fn leader(&self) -> &Descriptor {
        &self.members[0]
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }

    pub fn push(&mut self, sibling: Descriptor) {
        self.members.push(sibling);
    }

    /// The size of a snapshot of a group with this many members.
    pub fn words(members: usize) -> usize {
        Self::word_of(members - 1, members).max(RUNNING) + 1
    }

    /// Where in a snapshot a member's count is. The group format is used from two members on.
    pub fn word_of(member: usize, members: usize) -> usize {
        if members > 1 { HEADER + member } else { 0 }
    }

    /// Only the leader is ever switched: a sibling that is enabled after its leader may silently count nothing.
    pub fn set_enabled(&self, enabled: bool) -> Result<()> {
        self.leader().set_enabled(enabled)
    }

    /// Prepares for reads from user space, with one member read closest to the measured code.
    ///
    /// # Safety
    ///
    /// From now on, only the thread that the group counts may read it with `in_user_space`.
    pub unsafe fn map_pages(&mut self, innermost: usize) {
        let size = self.members.len();
        let order = (0..size).filter(|&member| member != innermost).chain([innermost]);
        let map = |member: usize| Some((self.members[member].map(0).ok()?, Self::word_of(member, size)));
        self.pages = order.map(map).collect::<Option<_>>().unwrap_or_default();
        if !self.pages.iter().all(|(mapping, _)| page(mapping).is_readable()) {
            self.pages.clear();
        }
    }

    /// Called while the group runs. Arm's pages claim to be readable even where the sysctl forbids it.
    pub fn drop_useless_pages(&mut self) {
        if read_pages(self.pages.iter(), &mut self.snapshot()).is_none() {
            self.pages.clear();
        }
    }

    /// Whether the owner reads it without a system call.
    pub fn has_pages(&self) -> bool {
        !self.pages.is_empty()
    }

    /// A snapshot by read(2), for when there is no hurry.
    pub fn snapshot(&self) -> Vec<u64> {
        let mut words = vec![0; Self::words(self.size())];
        self.ask_kernel(&mut words);
        words
    }

    /// Takes the snapshot before the measured code.
    #[inline(always)]
    pub fn read_start(&self, words: &mut [u64], in_user_space: bool) {
        let paged = in_user_space && self.has_pages();
        if !paged || self.read_times(words).and_then(|()| read_pages(self.pages.iter(), words)).is_none() {
            self.ask_kernel(words);
        }
    }

    /// Takes the snapshot after the measured code: the same steps in the opposite order.
    #[inline(always)]
    pub fn read_end(&self, words: &mut [u64], in_user_space: bool) {
        let paged = in_user_space && self.has_pages();
        if !paged || read_pages(self.pages.iter().rev(), words).and_then(|()| self.read_times(words)).is_none() {
            self.ask_kernel(words);
        }
    }

    /// Both snapshots, on the owner's thread, with every decision and check moved out from between them.
    /// If `body` forks, the child takes no second snapshot.
    #[inline(always)]
    pub fn around(&self, start: &mut [u64], end: &mut [u64], body: impl FnOnce()) {
        let generation = self.generation;

        if let Some(((innermost, word), outer)) = self.pages.split_last()
            && self.read_times(start).and_then(|()| read_pages(outer.iter(), start)).is_some()
            // SAFETY: `map_pages` keeps only pages that are readable.
            && let (innermost, Some(before)) = (page(innermost), unsafe { page(innermost).glimpse(&ThisCpu) })
        {
            body();
            if !generation.is_current() {
                return;
            }
            // SAFETY: as above.
            let after = unsafe { innermost.glimpse(&ThisCpu) };
            start[*word] = before.count();
            let read = after.and_then(|after| {
                end[*word] = after.count();
                read_pages(outer.iter().rev(), end)?;
                self.read_times(end)
            });
            read.unwrap_or_else(|| self.ask_kernel(end));
        } else {
            let fd = self.leader().as_raw_fd();
            let before = sys::read(fd, start);
            body();
            if !generation.is_current() {
                return;
            }
            let after = sys::read(fd, end);
            check_read(before, start);
            check_read(after, end);
        }
    }

    #[inline(always)]
    fn ask_kernel(&self, words: &mut [u64]) {
        check_read(sys::read(self.leader().as_raw_fd(), words), words);
    }

    #[inline(never)]
    fn read_times(&self, words: &mut [u64]) -> Option<()> {
        (words[ENABLED], words[RUNNING]) = page(&self.pages.first()?.0).times(&ThisCpu)?;
        Some(())
    }
}

#[inline(always)]
fn page(mapping: &Mapping) -> Page {
    // SAFETY: the group keeps the mapping, and `map_pages`' caller keeps other threads and forked children away.
    unsafe { Page::new(mapping.address()) }
}

#[inline(never)]
fn read_pages<'a>(pages: impl Iterator<Item = &'a (Mapping, usize)>, words: &mut [u64]) -> Option<()> {
    for (mapping, word) in pages {
        // SAFETY: `map_pages` keeps only pages that are readable.
        words[*word] = unsafe { page(mapping).glimpse(&ThisCpu) }?.count();
    }
    Some(())
}

/// An event in an error state reads as no bytes at all.
#[inline(always)]
fn check_read(bytes: isize, words: &mut [u64]) {
    if bytes != size_of_val(words) as isize {
        words.fill(UNKNOWN);
    }
}
