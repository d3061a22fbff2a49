//! A number for each traced object, found by the object's address.
//!
//! Objects lie side by side, so each stretch of the heap gets a plain array: 5 bytes for a 40-byte slot, in the same
//! order in which Ruby allocates and sweeps.

use std::collections::hash_map::Entry;

use rb_sys::VALUE;
use rustc_hash::FxHashMap;

const REGION: VALUE = 16 * 1024;
/// No object is smaller, so no two begin in the same cell.
const CELL: VALUE = 32;
const WORD: VALUE = 8;

/// Empty, or a number and the word of the cell at which its object begins.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell(u32);

impl Cell {
    const EMPTY: Self = Self(0);

    fn new(address: VALUE, number: u32) -> Self {
        Self((number + 1) << 2 | (address % CELL / WORD) as u32)
    }

    fn number(self) -> Option<u32> {
        (self.0 >> 2).checked_sub(1)
    }

    fn offset(self) -> VALUE {
        VALUE::from(self.0 & 3) * WORD
    }
}

struct Region {
    used: u32,
    cells: Box<[Cell; (REGION / CELL) as usize]>,
}

#[derive(Default)]
pub struct Table {
    regions: FxHashMap<VALUE, Region>,
}

fn index(address: VALUE) -> usize {
    (address % REGION / CELL) as usize
}

impl Table {
    #[inline]
    pub fn get(&self, address: VALUE) -> Option<u32> {
        self.regions.get(&(address / REGION))?.cells[index(address)].number()
    }

    #[inline]
    pub fn insert(&mut self, address: VALUE, number: u32) {
        let empty = || Region { used: 0, cells: Box::new([Cell::EMPTY; _]) };
        let region = self.regions.entry(address / REGION).or_insert_with(empty);
        let old = std::mem::replace(&mut region.cells[index(address)], Cell::new(address, number));
        region.used += u32::from(old == Cell::EMPTY);
    }

    #[inline]
    pub fn remove(&mut self, address: VALUE) {
        let Entry::Occupied(mut entry) = self.regions.entry(address / REGION) else { return };
        let region = entry.get_mut();
        let old = std::mem::replace(&mut region.cells[index(address)], Cell::EMPTY);
        region.used -= u32::from(old != Cell::EMPTY);
        if region.used == 0 {
            entry.remove();
        }
    }

    /// Each address, with its number.
    pub fn iter(&self) -> impl Iterator<Item = (VALUE, u32)> {
        self.regions.iter().flat_map(|(key, region)| {
            let starts = (key * REGION..).step_by(CELL as usize);
            region.cells.iter().zip(starts).filter_map(|(cell, start)| Some((start + cell.offset(), cell.number()?)))
        })
    }

    pub fn renumber(&mut self, new: impl Fn(u32) -> u32) {
        for cell in self.regions.values_mut().flat_map(|region| region.cells.iter_mut()) {
            *cell = cell.number().map_or(Cell::EMPTY, |number| Cell::new(cell.offset(), new(number)));
        }
    }

    /// Follows objects that have moved. None may have moved to where another has just left.
    pub fn relocate(&mut self, location: impl Fn(VALUE) -> VALUE) {
        let moved: Vec<_> = self.iter().filter(|&(address, _)| location(address) != address).collect();
        for (address, number) in moved {
            self.remove(address);
            self.insert(location(address), number);
        }
    }

    /// Bytes on the heap.
    pub fn memsize(&self) -> usize {
        let cells = self.regions.len() * (REGION / CELL) as usize;
        cells * size_of::<Cell>() + self.regions.capacity() * size_of::<(VALUE, Region)>()
    }
}
