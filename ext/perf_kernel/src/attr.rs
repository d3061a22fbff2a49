//! What to count, and its translation to the kernel's `perf_event_attr`.

use perf_event_open_sys::bindings::perf_event_attr;

/// One event on one PMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventConfig {
    /// The PMU's type number.
    pub pmu_type: u32,
    /// `config` to `config3`.
    pub config: [u64; 4],
    /// Leaves out what happens in user space.
    pub exclude_user: bool,
    /// Leaves out what happens in the kernel.
    pub exclude_kernel: bool,
    /// Leaves out what happens in the hypervisor.
    pub exclude_hv: bool,
}

impl EventConfig {
    /// An attr that selects this event, and asks for nothing else.
    pub fn attr(&self) -> perf_event_attr {
        let mut attr = perf_event_attr {
            size: size_of::<perf_event_attr>() as u32,
            type_: self.pmu_type,
            config: self.config[0],
            config3: self.config[3],
            ..Default::default()
        };
        attr.__bindgen_anon_3.config1 = self.config[1];
        attr.__bindgen_anon_4.config2 = self.config[2];
        attr.set_exclude_user(self.exclude_user.into());
        attr.set_exclude_kernel(self.exclude_kernel.into());
        attr.set_exclude_hv(self.exclude_hv.into());
        attr
    }
}
