//! Where objects were allocated: how many at each site or, to find what is retained, the site of each.

use rb_sys::VALUE;
use rustc_hash::FxHashMap;

use super::classes::Classes;
use super::report::{Amount, Report};
use super::table::Table;
use super::threads::Threads;
use crate::heap::{self, Stillness};
use crate::stacks::{Interner, Name, NamedStacks, Role, Stack};

/// With fewer stacks and sites than this, those that no object has are left where they are.
const TIDY_FROM: usize = 1 << 18;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub stack: Stack,
    pub thread: u32,
}

enum Objects {
    /// By site and class.
    Allocated {
        counts: FxHashMap<(Site, u32), u64>,
        classes: Classes,
    },
    Alive(Alive),
}

#[derive(Default)]
struct Alive {
    /// Each object's number in `sites`.
    table: Table,
    sites: Interner<Site>,
    tidy_at: usize,
}

pub struct Ledger {
    stacks: NamedStacks,
    pub threads: Threads,
    objects: Objects,
}

impl Ledger {
    pub fn new(retention: bool) -> Self {
        let objects = if retention {
            Objects::Alive(Alive { tidy_at: TIDY_FROM, ..Alive::default() })
        } else {
            Objects::Allocated { counts: FxHashMap::default(), classes: Classes::default() }
        };
        Self { stacks: NamedStacks::default(), threads: Threads::default(), objects }
    }

    /// # Safety
    /// The calling thread, which is `thread`, has just allocated `object`.
    #[inline]
    pub unsafe fn add(&mut self, object: VALUE, thread: VALUE) {
        // SAFETY: a thread that allocates has the GVL, and the GC isn't running.
        let site = Site { stack: unsafe { self.stacks.current() }, thread: self.threads.number(thread) };
        match &mut self.objects {
            Objects::Allocated { counts, classes } => {
                // SAFETY: a new object has its type and class.
                *counts.entry((site, unsafe { classes.of(object) })).or_default() += 1;
            }
            Objects::Alive(alive) => {
                alive.table.insert(object, alive.sites.intern(site));
                if self.stacks.len() + alive.sites.len() >= alive.tidy_at {
                    alive.tidy(&mut self.stacks, &mut self.threads);
                }
            }
        }
    }

    /// There is no traced object at this address any more.
    #[inline]
    pub fn remove(&mut self, object: VALUE) {
        if let Objects::Alive(alive) = &mut self.objects {
            alive.table.remove(object);
        }
    }

    /// To be called whenever the GC marks.
    pub fn forget_addresses(&mut self) {
        self.stacks.forget_addresses();
        if let Objects::Allocated { classes, .. } = &mut self.objects {
            classes.forget_addresses();
        }
    }

    /// # Safety
    /// The GC is updating references, and each object that it has freed was removed.
    pub unsafe fn relocate(&mut self) {
        if let Objects::Alive(alive) = &mut self.objects {
            // SAFETY: the caller's promise.
            alive.table.relocate(|object| unsafe { rb_sys::rb_gc_location(object) });
        }
    }

    pub fn report(&self, heap: &Stillness, role: impl Fn(&Name) -> Role) -> Report {
        match &self.objects {
            Objects::Allocated { counts, classes } => {
                let amounts =
                    counts.iter().map(|(&(site, class), &count)| (site, class, Amount { weight: count, count }));
                Report::new(amounts, &self.stacks, &self.threads, classes, role)
            }
            Objects::Alive(alive) => {
                let mut classes = Classes::default();
                let sizes = alive.sizes(heap, &mut classes);
                let amounts = sizes.iter().map(|(&(site, class), &amount)| (alive.sites[site as usize], class, amount));
                Report::new(amounts, &self.stacks, &self.threads, &classes, role)
            }
        }
    }

    /// Roughly its bytes on the heap.
    pub fn memsize(&self) -> usize {
        self.stacks.memsize()
            + match &self.objects {
                Objects::Allocated { counts, .. } => counts.capacity() * size_of::<((Site, u32), u64)>(),
                Objects::Alive(alive) => alive.table.memsize() + alive.sites.memsize(),
            }
    }
}

impl Alive {
    /// By site number and class. It goes by the heap's slots and not the table's, so it can't touch freed memory.
    fn sizes(&self, heap: &Stillness, classes: &mut Classes) -> FxHashMap<(u32, u32), Amount> {
        let mut sizes = FxHashMap::<_, Amount>::default();
        // SAFETY: with no collection under way, an object in the heap is whole, and so are those that it refers to.
        heap.each_slot(|slot| unsafe {
            if let Some(site) = self.table.get(slot).filter(|_| heap::is_in_use(slot)) {
                let amount = sizes.entry((site, classes.of(slot))).or_default();
                amount.weight += heap::size_of(slot) as u64;
                amount.count += 1;
            }
        });
        sizes
    }

    /// Drops the sites and stacks of objects that have died, so that a trace can be left on.
    #[cold]
    fn tidy(&mut self, stacks: &mut NamedStacks, threads: &mut Threads) {
        let (mut used, mut objects) = (vec![false; self.sites.len()], 0);
        for (_, site) in self.table.iter() {
            used[site as usize] = true;
            objects += 1;
        }
        let old = std::mem::take(&mut self.sites);
        let kept = || old.iter().enumerate().filter(|&(number, _)| used[number]);
        let (fewer, find) = stacks.select(kept().map(|(_, site)| site.stack), |_| Role::Shown);
        *stacks = fewer;
        threads.keep(kept().map(|(_, site)| site.thread));

        let mut numbers = vec![0; old.len()];
        for (number, site) in kept() {
            numbers[number] = self.sites.intern(Site { stack: find(site.stack).unwrap_or_default(), ..*site });
        }
        self.table.renumber(|number| numbers[number as usize]);
        // Each time is paid for by the growth before it.
        self.tidy_at = TIDY_FROM.max(2 * (stacks.len() + self.sites.len()) + objects / 16);
    }
}
