//! Stacks whose frames are named at first sight. They hold no Ruby object, so they keep nothing alive, and code that
//! is compiled over and over, as by `eval`, makes the same stack each time.

use std::ffi::c_int;

use magnus::{Error, RArray, Ruby};
use rb_sys::VALUE;
use rustc_hash::FxHashMap;

use super::{Code, MAX_DEPTH, Name, Node, Stack, Stacks};

/// What [`NamedStacks::select`] does with a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Shown,
    /// It is cut out of the stacks that pass through it. A stack that ends in it is dropped.
    Transparent,
    /// Any stack that has it is dropped.
    Opaque,
}

/// Its owner must call [`NamedStacks::forget_addresses`] whenever it is marked, and must not be `wb_protected`.
#[derive(Default)]
pub struct NamedStacks {
    trie: Stacks,
    /// The code that has been seen since the GC last marked, and so has neither moved nor been freed.
    known: FxHashMap<VALUE, Code>,
    frames: Box<Frames>,
}

/// Room for a stack as `rb_profile_frames` gives it.
struct Frames {
    codes: [VALUE; MAX_DEPTH + 1],
    lines: [c_int; MAX_DEPTH + 1],
}

impl Default for Frames {
    fn default() -> Self {
        Self { codes: [0; _], lines: [0; _] }
    }
}

impl NamedStacks {
    /// The calling thread's stack.
    ///
    /// # Safety
    /// The thread has the GVL, and the GC isn't running.
    #[inline]
    pub unsafe fn current(&mut self) -> Stack {
        let Frames { codes, lines } = &mut *self.frames;
        // SAFETY: the caller's promise, and the arrays are as long as the limit.
        unsafe {
            let depth = rb_sys::rb_profile_frames(0, codes.len() as c_int, codes.as_mut_ptr(), lines.as_mut_ptr());
            // Ruby gives no line for JIT code on top, since a signal may find it out of date. An allocation doesn't.
            if depth > 0 && lines[0] == 0 && !rb_sys::NIL_P(rb_sys::rb_profile_frame_path(codes[0])) {
                lines[0] = rb_sys::rb_sourceline();
            }
            self.trie.intern_as(&codes[..depth as usize], lines, |names, code| {
                *self.known.entry(code).or_insert_with(|| Code::named(names.intern(Name::of(code))))
            })
        }
    }

    /// The GC is about to free or move code, and other code may take its place.
    pub fn forget_addresses(&mut self) {
        self.known.clear();
        self.trie.previous.depth = 0;
    }

    /// A copy with only the `wanted` stacks, and a function that finds each of them in it.
    pub fn select<W: Iterator<Item = Stack>, R: Fn(&Name) -> Role>(
        &self,
        wanted: W,
        role: R,
    ) -> (Self, impl Fn(Stack) -> Option<Stack> + use<W, R>) {
        let (Stacks { nodes, names, .. }, mut copy) = (&self.trie, Self::default());
        let mut needed = vec![false; nodes.len() + 1];
        for mut stack in wanted {
            while let (false, Some(node)) = (std::mem::replace(&mut needed[stack.0 as usize], true), stack.node()) {
                stack = nodes[node as usize].parent;
            }
        }

        let mut codes = FxHashMap::default();
        let mut copies = vec![(Stack::default(), Role::Opaque); nodes.len() + 1];
        copies[0].1 = Role::Shown;
        for (index, &Node { code, line, parent }) in nodes.iter().enumerate() {
            let (parent, parents_role) = copies[parent.0 as usize];
            if let Some(number) = code.name().filter(|_| needed[index + 1] && parents_role != Role::Opaque) {
                let name = &names[number];
                let convert = || (Code::named(copy.trie.names.intern(name.clone())), role(name));
                let (code, role) = *codes.entry(number).or_insert_with(convert);
                copies[index + 1] =
                    (if role == Role::Shown { copy.trie.push(parent, code, line) } else { parent }, role);
            }
        }
        (copy, move |stack: Stack| {
            Some(copies[stack.0 as usize]).filter(|copy| copy.1 == Role::Shown).map(|copy| copy.0)
        })
    }

    /// How many stacks it has, counting each one's callers.
    pub fn len(&self) -> usize {
        self.trie.nodes.len()
    }

    /// Roughly its bytes on the heap.
    pub fn memsize(&self) -> usize {
        self.trie.memsize() + self.known.capacity() * size_of::<(VALUE, Code)>() + size_of::<Frames>()
    }

    /// See [`Stacks::export`].
    pub fn export(&self, ruby: &Ruby) -> Result<(RArray, RArray, RArray), Error> {
        self.trie.export(ruby)
    }
}
