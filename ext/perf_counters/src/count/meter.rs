//! All that is open for one plan: the kernel's events and the VM's counters, in one snapshot.

use magnus::rb_sys::AsRawValue;
use magnus::{Error, RArray, Ruby, Value, prelude::*};
use perf_kernel::count::{Collector, Kind, Reading, Target};
use rb_sys::VALUE;

use super::plan::{self, Wanted};
use super::vm::{Vm, VmCounter};

#[derive(Clone, Copy)]
enum Output {
    Kernel(usize),
    Vm(VmCounter),
}

/// Its snapshot is the collector's words, and then the VM's.
pub struct Meter {
    pub collector: Collector,
    pub vm: Option<Vm>,
    /// A frozen Array, with a key for each output. Whoever holds the meter marks it.
    pub keys: VALUE,
    /// Whether it counts the thread that opened it, and nothing else.
    pub is_personal: bool,
    outputs: Vec<Output>,
}

impl Meter {
    pub fn open(ruby: &Ruby, plan: Value, pmu_is_free: bool) -> Result<Self, Error> {
        let target = plan::target(plan)?;
        let (mut requests, mut counters, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        for wanted in plan::wanted(ruby, plan)? {
            match wanted {
                Wanted::Kernel(request) => {
                    outputs.push(Output::Kernel(requests.len()));
                    requests.push(request);
                }
                Wanted::Vm(counter) => {
                    outputs.push(Output::Vm(counter));
                    counters.push(counter);
                }
            }
        }
        let keys = plan.funcall::<_, _, RArray>("keys", ())?;
        assert_eq!(keys.len(), outputs.len());

        let collector = Collector::open(&requests, &target, pmu_is_free).map_err(|failure| {
            let is_culprit = |output: &Output| matches!(*output, Output::Kernel(request) if request == failure.request);
            plan::refusal(ruby, plan, outputs.iter().position(is_culprit).unwrap_or(0), failure)
        })?;
        let vm = (!counters.is_empty()).then(|| Vm::new(ruby, &counters, target == Target::Thread));
        let is_personal = target == Target::Thread && !collector.has(Kind::Uncore);
        Ok(Self { collector, vm, keys: keys.as_raw(), is_personal, outputs })
    }

    #[inline]
    pub fn words(&self) -> usize {
        self.collector.words() + if self.vm.is_some() { Vm::WORDS } else { 0 }
    }

    /// A reading for each key, from the sum of the differences between snapshots.
    #[inline]
    pub fn readings(&self, total: &[u64]) -> impl Iterator<Item = Reading> {
        self.outputs.iter().map(move |output| match *output {
            Output::Kernel(request) => self.collector.reading(request, total),
            Output::Vm(counter) => counter.reading(&total[self.collector.words()..]),
        })
    }
}
