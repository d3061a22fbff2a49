//! What a trace has found so far. It shares nothing with the trace, which goes on while this is handed to Ruby.

use magnus::{Error, RHash, Ruby, Value};

use super::classes::Classes;
use super::ledger::Site;
use super::threads::Threads;
use crate::stacks::{Interner, Name, NamedStacks, Role, Stack, Text};

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub weight: u64,
    pub count: u64,
}

/// `thread` and `class` are indexes into the report's lists.
struct Row {
    stack: Stack,
    thread: u32,
    class: u32,
    amount: Amount,
}

pub struct Report {
    stacks: NamedStacks,
    threads: Vec<Option<Text>>,
    classes: Vec<Text>,
    rows: Vec<Row>,
}

impl Report {
    /// Each of `amounts` is that of a site and a class.
    pub fn new(
        amounts: impl Iterator<Item = (Site, u32, Amount)> + Clone,
        stacks: &NamedStacks,
        threads: &Threads,
        classes: &Classes,
        role: impl Fn(&Name) -> Role,
    ) -> Self {
        let (stacks, find) = stacks.select(amounts.clone().map(|(site, ..)| site.stack), role);
        let mut numbers = Interner::default();
        let rows = amounts.filter_map(|(site, class, amount)| {
            Some(Row { stack: find(site.stack)?, thread: numbers.intern(site.thread), class, amount })
        });
        let rows = rows.collect();
        let threads = numbers.iter().map(|&number| threads.label(number).cloned()).collect();
        Self { stacks, threads, classes: classes.names.to_vec(), rows }
    }

    /// The keywords of `ProfileData` that describe the samples.
    pub fn to_ruby(&self, ruby: &Ruby) -> Result<RHash, Error> {
        let (frames, parents, node_frames) = self.stacks.export(ruby)?;
        let threads =
            ruby.ary_from_iter(self.threads.iter().map(|label| label.as_ref().map(|label| label.to_ruby(ruby))));
        let classes = ruby.ary_from_iter(self.classes.iter().map(|name| name.to_ruby(ruby)));
        let samples = ruby.ary_new_capa(self.rows.len());
        for &Row { stack, thread, class, amount } in &self.rows {
            let (thread, class): (Value, Value) = (threads.entry(thread as isize)?, classes.entry(class as isize)?);
            samples.push((stack.node(), amount.weight, amount.count, thread, class))?;
        }

        let lists = [("frames", frames), ("parents", parents), ("node_frames", node_frames), ("samples", samples)];
        Ok(ruby.hash_from_iter(lists.map(|(key, list)| (ruby.to_symbol(key), list))))
    }
}
