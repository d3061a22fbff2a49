//! Opens the groups for some requests, in the one way that the kernel counts right.

use std::time::{Duration, Instant};

use perf_event_open_sys::bindings::{
    PERF_FORMAT_GROUP, PERF_FORMAT_TOTAL_TIME_ENABLED, PERF_FORMAT_TOTAL_TIME_RUNNING, perf_event_attr,
};

use super::group::{Group, RUNNING};
use super::layout::{Draft, Layout, Term};
use super::request::{Cause, Failure, Kind, Request};
use super::target::{Site, Target};
use crate::descriptor::Descriptor;
use crate::sys::{self, Errno};

/// Several turns of the kernel's multiplexing.
const TIME_TO_GET_SCHEDULED: Duration = Duration::from_millis(50);
const TIME_TO_ATTACH: Duration = Duration::from_secs(5);

/// Groups that are open, and what each request's count is made of.
pub struct Opened {
    pub drafts: Vec<Draft>,
    /// One for each draft; `None` where its thread exited first.
    pub groups: Vec<Option<Group>>,
    /// One for each request; `None` where its fallback stands in.
    pub terms: Vec<Option<Vec<Term>>>,
}

impl Opened {
    pub fn new(requests: &[Request], target: &Target) -> Result<Self, Failure> {
        let mut refused: Vec<_> = requests.iter().map(|request| request.members.is_empty()).collect();
        let deadline = Instant::now() + TIME_TO_ATTACH;
        loop {
            match Self::attempt(requests, &refused, target) {
                Err(Failure { cause: Cause::Restless, .. }) if Instant::now() < deadline => {}
                Err(Failure { request, cause: Cause::Refused(_) })
                    if requests[request].fallback.is_some() && target.accountable().is_some() =>
                {
                    refused[request] = true;
                }
                result => return result,
            }
        }
    }

    fn attempt(requests: &[Request], refused: &[bool], target: &Target) -> Result<Self, Failure> {
        let Some(first) = refused.iter().position(|&refused| !refused) else {
            return Ok(Self { drafts: Vec::new(), groups: Vec::new(), terms: requests.iter().map(|_| None).collect() });
        };
        let list_sites = || target.sites().map_err(|errno| Failure { request: first, cause: Cause::Refused(errno) });
        let sites = list_sites()?;

        let mut layout = Layout::default();
        let seat = |(request, &refused): (&Request, &bool)| {
            (!refused).then(|| layout.add(&request.members, request.set, &sites))
        };
        let terms: Vec<_> = requests.iter().zip(refused).map(seat).collect();
        let mut groups: Vec<_> = layout.drafts.iter().map(|_| None).collect();

        for (request, terms) in terms.iter().enumerate() {
            if let Some(terms) = terms {
                let asks_user_access =
                    *target == Target::Thread && requests[request].members.iter().all(|member| member.asks_user_access);
                open_terms(terms, &layout.drafts, &mut groups, asks_user_access)
                    .map_err(|cause| Failure { request, cause })?;
            }
        }

        // A thread that started meanwhile may or may not have inherited the events. Only starting over is sure.
        if list_sites().is_ok_and(|now| now.iter().any(|site| !sites.contains(site))) {
            return Err(Failure { request: first, cause: Cause::Restless });
        }
        Ok(Self { drafts: layout.drafts, groups, terms })
    }

    /// Maps the pages of the calling thread's hardware groups.
    ///
    /// # Safety
    ///
    /// From now on, only this thread may read them in user space.
    pub unsafe fn map_pages(&mut self) {
        // A hybrid CPU's counts are joined by their times, which a page may have stale.
        let is_core = |draft: &&Draft| draft.key.kind == Kind::Core;
        if self.drafts.iter().filter(is_core).map(|draft| draft.key.pmu).is_sorted_by(|a, b| a == b) {
            for (draft, group) in self.drafts.iter().zip(&mut self.groups).filter(|(draft, _)| is_core(draft)) {
                // SAFETY: passed on to the caller.
                group.iter_mut().for_each(|group| unsafe { group.map_pages(draft.innermost()) });
            }
        }
    }

    /// Makes sure that each set of hardware events runs. One that is too large can open and never count.
    pub fn probe(&mut self, requests: &[Request]) -> Result<(), Failure> {
        let mut probed = Vec::new();
        for (index, request) in requests.iter().enumerate().rev() {
            if request.members.iter().any(|member| member.kind == Kind::Core) && !probed.contains(&request.set) {
                probed.push(request.set);
                self.probe_set(request.set).map_err(|cause| Failure { request: index, cause })?;
            }
        }
        Ok(())
    }

    fn probe_set(&mut self, set: usize) -> Result<(), Cause> {
        let in_set = |draft: &Draft| draft.key.kind == Kind::Core && draft.key.set == set && is_switched(draft);
        let pairs = self.drafts.iter().zip(&mut self.groups);
        let mut groups: Vec<_> = pairs.filter(|(draft, _)| in_set(draft)).flat_map(|(_, group)| group).collect();

        groups.iter().try_for_each(|group| group.set_enabled(true)).map_err(Cause::Refused)?;
        let deadline = cpu_time() + TIME_TO_GET_SCHEDULED;
        while !groups.is_empty() && !groups.iter().any(|group| group.snapshot()[RUNNING] > 0) {
            if cpu_time() > deadline {
                return Err(Cause::NeverRuns);
            }
        }
        groups.iter_mut().for_each(|group| group.drop_useless_pages());
        groups.iter().try_for_each(|group| group.set_enabled(false)).map_err(Cause::Refused)
    }
}

/// Whether a group opens disabled, for us to switch on and off. An inherited event runs from the start, or from exec.
pub fn is_switched(draft: &Draft) -> bool {
    draft.key.site.allows_groups()
}

fn cpu_time() -> Duration {
    Duration::from_nanos(sys::clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default())
}

fn open_terms(terms: &[Term], drafts: &[Draft], groups: &mut [Option<Group>], user_access: bool) -> Result<(), Cause> {
    const EXITED: Cause = Cause::Refused(Errno(libc::ESRCH));

    let mut outcome = Err(if terms.is_empty() { Cause::NotOnTheseCpus } else { EXITED });
    for seat in terms.iter().flat_map(|term| &term.seats) {
        match open_member(&drafts[seat.group], seat.member, &mut groups[seat.group], user_access) {
            Ok(()) => outcome = Ok(()),
            Err(EXITED) => {}
            Err(cause) => return Err(cause),
        }
    }
    outcome
}

fn open_member(draft: &Draft, member: usize, group: &mut Option<Group>, user_access: bool) -> Result<(), Cause> {
    if group.as_ref().is_some_and(|group| member < group.size()) {
        return Ok(());
    }
    let site = draft.key.site;
    let mut attr = draft.events[member].attr();
    let format = if draft.events.len() > 1 { PERF_FORMAT_GROUP } else { 0 };
    attr.read_format = (format | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING).into();
    // The leader opens disabled and its siblings enabled. Any other way, a sibling may silently read 0.
    attr.set_disabled((member == 0 && is_switched(draft)).into());
    site.configure(&mut attr);

    let Some(group) = group else {
        *group = Some(Group::new(open(attr, site, None, user_access).map_err(Cause::Refused)?));
        return Ok(());
    };
    match open(attr, site, Some(group.leader()), user_access) {
        Ok(sibling) => group.push(sibling),
        Err(Errno(libc::EINVAL | libc::ENOSPC)) => {
            return Err(open(attr, site, None, user_access).map_or_else(Cause::Refused, |_alone| Cause::TooMany));
        }
        Err(errno) => return Err(Cause::Refused(errno)),
    }
    Ok(())
}

fn open(
    attr: perf_event_attr,
    site: Site,
    leader: Option<&Descriptor>,
    user_access: bool,
) -> Result<Descriptor, Errno> {
    const LONG: u64 = 1 << 0;
    const RDPMC: u64 = 1 << 1;

    let with = |flags: u64| {
        let mut attr = attr;
        // SAFETY: every member of the union is a u64.
        unsafe { attr.__bindgen_anon_3.config1 |= flags };
        Descriptor::open(&attr, site.pid, site.cpu, leader)
    };
    if !user_access {
        return with(0);
    }
    // Before Armv8.5 a 64-bit counter is two chained ones, which user space can't read.
    let unsupported = |result: &Result<_, _>| matches!(result, Err(Errno(libc::EOPNOTSUPP)));
    [RDPMC | LONG, RDPMC].into_iter().map(with).find(|result| !unsupported(result)).unwrap_or_else(|| with(0))
}
