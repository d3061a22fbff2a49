//! Ruby stacks, interned in a trie so that a whole stack is one number.
//!
//! Nothing here may run in a signal handler, since it all allocates. Only [`Stacks::export`] calls into Ruby.

mod interner;
mod name;
mod named;
mod walker;

use std::ffi::c_int;

use magnus::{Error, RArray, Ruby};
use rb_sys::VALUE;
use rustc_hash::{FxHashMap, FxHashSet};

pub use interner::Interner;
pub use name::{Name, Text};
pub use named::{NamedStacks, Role, Tagged};

/// A deeper stack loses its outermost frames. Ask `rb_profile_frames` for one more, so that the cut is noticed.
pub const MAX_DEPTH: usize = 2048;
const CUT: &str = "(stack cut at 2,048 frames)";

/// A stack in one [`Stacks`]. The default is the empty stack.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stack(u32);

impl Stack {
    /// Its index in the exported `parents` and `node_frames`; `None` for the empty stack.
    pub fn node(self) -> Option<u32> {
        self.0.checked_sub(1)
    }
}

/// What a frame runs: either an object from `rb_profile_frames` or, tagged like a Fixnum, the number of a [`Name`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Code(VALUE);

impl Code {
    fn named(number: u32) -> Self {
        Self(VALUE::from(number) << 1 | 1)
    }

    fn name(self) -> Option<usize> {
        (self.0 & 1 == 1).then_some(self.0 as usize >> 1)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    code: Code,
    line: c_int,
    parent: Stack,
}

/// The last stack interned, innermost frame first and ending at the end of the arrays. The next one mostly shares
/// its outer frames, which then need no look-up.
struct Previous {
    depth: usize,
    root: Stack,
    codes: [VALUE; MAX_DEPTH],
    lines: [c_int; MAX_DEPTH],
    stacks: [Stack; MAX_DEPTH],
}

impl Default for Previous {
    fn default() -> Self {
        let root = Stack::default();
        Self { depth: 0, root, codes: [0; MAX_DEPTH], lines: [0; MAX_DEPTH], stacks: [root; MAX_DEPTH] }
    }
}

/// The trie. Its owner must call [`Stacks::mark`] whenever it is marked, and must not be `wb_protected`.
#[derive(Default)]
pub struct Stacks {
    nodes: Vec<Node>,
    /// Most nodes come right after their parent, since a new stack adds a run of them. These are the others.
    branches: FxHashMap<Node, Stack>,
    names: Interner<Name>,
    /// The Ruby objects among the nodes' codes.
    held: FxHashSet<VALUE>,
    previous: Box<Previous>,
}

impl Stacks {
    /// Interns what `rb_profile_frames` gave: the innermost frame first, and a line for each. It only holds on to the
    /// frames, so it can run during a GC.
    ///
    /// # Safety
    /// Each of `codes` came from `rb_profile_frames`, and is still alive.
    #[inline]
    pub unsafe fn intern(&mut self, codes: &[VALUE], lines: &[c_int]) -> Stack {
        self.intern_as(Stack::default(), codes, lines, |_, code| Code(code))
    }

    #[inline]
    fn intern_as(
        &mut self,
        root: Stack,
        codes: &[VALUE],
        lines: &[c_int],
        mut convert: impl FnMut(&mut Interner<Name>, VALUE) -> Code,
    ) -> Stack {
        let root = if codes.len() > MAX_DEPTH { self.push_label(root, CUT) } else { root };
        let depth = codes.len().min(MAX_DEPTH);
        let (codes, lines) = (&codes[..depth], &lines[..depth]);

        let known = MAX_DEPTH - if root == self.previous.root { self.previous.depth } else { 0 };
        let shared = common_suffix(codes, &self.previous.codes[known..]);
        let shared = common_suffix(&lines[depth - shared..], &self.previous.lines[known..]);

        let mut stack = if shared == 0 { root } else { self.previous.stacks[MAX_DEPTH - shared] };
        for index in (0..depth - shared).rev() {
            let code = convert(&mut self.names, codes[index]);
            stack = self.push(Node { code, line: lines[index], parent: stack });
            let slot = MAX_DEPTH - depth + index;
            self.previous.codes[slot] = codes[index];
            self.previous.lines[slot] = lines[index];
            self.previous.stacks[slot] = stack;
        }
        (self.previous.depth, self.previous.root) = (depth, root);
        stack
    }

    /// `parent` with one more frame inside it, which is no code and has only a label.
    pub fn push_label(&mut self, parent: Stack, label: &str) -> Stack {
        let code = Code::named(self.names.intern(Name { label: label.into(), path: None }));
        self.push(Node { code, line: 0, parent })
    }

    #[inline]
    fn push(&mut self, node: Node) -> Stack {
        self.find(node).unwrap_or_else(|| self.append(node))
    }

    #[inline]
    fn find(&self, node: Node) -> Option<Stack> {
        let next = *self.nodes.get(node.parent.0 as usize)?;
        if next == node { Some(Stack(node.parent.0 + 1)) } else { self.branches.get(&node).copied() }
    }

    #[cold]
    fn append(&mut self, node: Node) -> Stack {
        let stack = Stack(self.nodes.len() as u32 + 1);
        if stack.0 != node.parent.0 + 1 {
            self.branches.insert(node, stack);
        }
        if node.code.name().is_none() {
            self.held.insert(node.code.0);
        }
        self.nodes.push(node);
        stack
    }

    /// Keeps the frames' code alive and in place.
    pub fn mark(&self, _during_gc: &magnus::gc::Marker) {
        // SAFETY: each was alive when it was interned, and has been marked ever since.
        self.held.iter().for_each(|&code| unsafe { rb_sys::rb_gc_mark(code) });
    }

    /// Roughly its bytes on the heap.
    pub fn memsize(&self) -> usize {
        let nodes = self.nodes.capacity() * size_of::<Node>() + self.branches.capacity() * size_of::<(Node, Stack)>();
        nodes + self.names.memsize() + self.held.capacity() * size_of::<VALUE>() + size_of::<Previous>()
    }

    /// `frames`, `parents` and `node_frames`, as `ProfileData` takes them. It allocates, so the GC may mark `self`
    /// meanwhile, but it runs no Ruby code.
    pub fn export(&self, ruby: &Ruby) -> Result<(RArray, RArray, RArray), Error> {
        let frames = ruby.ary_new();
        let parents = ruby.ary_new_capa(self.nodes.len());
        let node_frames = ruby.ary_new_capa(self.nodes.len());
        let mut numbers = Interner::default();
        let mut first_frames = FxHashMap::default();

        for &Node { code, line, parent } in self.nodes.iter() {
            let number = numbers.intern((code, line)) as usize;
            if number == frames.len() {
                let line = (line > 0).then_some(line);
                let first = *first_frames.entry(code).or_insert(number);
                if first == number {
                    let Name { label, path } = self.name(code);
                    frames.push((label.to_ruby(ruby), path.map(|path| path.to_ruby(ruby)), line))?;
                } else {
                    let first: RArray = frames.entry(first as isize)?;
                    frames.push((first.entry::<magnus::Value>(0)?, first.entry::<magnus::Value>(1)?, line))?;
                }
            }
            parents.push(parent.node())?;
            node_frames.push(number)?;
        }
        Ok((frames, parents, node_frames))
    }

    fn name(&self, code: Code) -> Name {
        // SAFETY: a code without a name is one of `held`.
        code.name().map_or_else(|| unsafe { Name::of(code.0) }, |number| self.names[number].clone())
    }
}

/// How many elements at the ends of `a` and `b` are equal.
#[inline]
fn common_suffix<T: PartialEq>(a: &[T], b: &[T]) -> usize {
    const BLOCK: usize = 4; // compared in one step
    let blocks = a.as_rchunks::<BLOCK>().1.iter().rev().zip(b.as_rchunks::<BLOCK>().1.iter().rev());
    let equal = BLOCK * blocks.take_while(|(a, b)| a == b).count();
    let rest = a[..a.len() - equal].iter().rev().zip(b[..b.len() - equal].iter().rev());
    equal + rest.take_while(|(a, b)| a == b).count()
}
