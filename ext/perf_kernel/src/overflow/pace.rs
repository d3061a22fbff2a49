//! Makes sure that a sampled thread gets on. A handler takes time and causes events, and if that is enough to make the
//! counter overflow again, the thread does nothing else. This is the arithmetic; a trigger acts on it.

/// The nanoseconds that a thread needs between two handlers, part of which go to delivering the signal.
const LEAST_GAP: u64 = 15_000;

/// How many samples in a row must agree before the rate changes, so that one preemption doesn't change it.
const STREAK: i32 = 8;

/// For events that grow with time: halves the rate while samples crowd the thread, and doubles it again afterwards.
#[derive(Default)]
pub struct Pace {
    /// The nanoseconds between two samples below which the kernel may throttle the event.
    throttled_below: u64,
    halvings: u32,
    /// Positive for crowded samples, negative for ones with room to spare.
    streak: i32,
    left_at: u64,
}

impl Pace {
    /// Also keeps clear of `rate_limit` samples a second. There the kernel stops the counter until the next tick, and
    /// nothing says what it missed.
    pub fn within(rate_limit: u64) -> Self {
        Self { throttled_below: 1_250_000_000 / rate_limit.max(1), ..Self::default() }
    }

    /// How often the rate has been halved.
    pub fn halvings(&self) -> u32 {
        self.halvings
    }

    /// Takes the times at which a handler started and finished, and how much of the time since the last one went to
    /// finishing that one's work. True if the rate is to change.
    pub fn handled(&mut self, entered_at: u64, left_at: u64, chores: u64) -> bool {
        let gap = entered_at.saturating_sub(std::mem::replace(&mut self.left_at, left_at)).saturating_sub(chores);
        let cost = left_at.saturating_sub(entered_at).saturating_add(chores);
        let needed = LEAST_GAP.max(self.throttled_below).max(cost.saturating_mul(2));
        self.streak = match gap {
            _ if gap < needed => self.streak.max(0) + 1,
            _ if gap / 4 > needed && self.halvings > 0 => self.streak.min(0) - 1,
            _ => 0,
        };
        if self.streak.abs() < STREAK {
            return false;
        }
        self.halvings = self.halvings.saturating_add_signed(std::mem::take(&mut self.streak).signum()).min(32);
        true
    }
}

/// For tracepoints, some of which the delivery of a signal fires: counts the samples that found the registers just as
/// the last one did.
#[derive(Default)]
pub struct Standstill {
    fingerprint: u64,
    samples: u32,
}

impl Standstill {
    /// A tight loop looks the same, so from here on the thread is asked for a sign of life.
    pub const SUSPECT: u32 = 1_000;
    /// None came.
    pub const CERTAIN: u32 = 50_000;

    pub fn observe(&mut self, fingerprint: u64, sign_of_life: bool) -> u32 {
        let moved = std::mem::replace(&mut self.fingerprint, fingerprint) != fingerprint;
        self.samples = if moved || sign_of_life { 0 } else { self.samples.saturating_add(1) };
        self.samples
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes samples of `cost`, half of it in the handler, at `period`. Returns the period that they end up with.
    fn settle(pace: &mut Pace, period: u64, cost: u64) -> u64 {
        for _ in 0..1_000 {
            let entered_at = pace.left_at + (period << pace.halvings()).saturating_sub(cost / 2);
            pace.handled(entered_at, entered_at + cost / 2, cost / 2);
        }
        period << pace.halvings()
    }

    #[test]
    fn an_easy_rate_is_kept() {
        assert_eq!(settle(&mut Pace::default(), 1_000_000, 100_000), 1_000_000);
        assert_eq!(settle(&mut Pace::default(), 50_000, 2_000), 50_000);
    }

    #[test]
    fn a_deep_stack_slows_the_rate_for_as_long_as_it_lasts() {
        let mut pace = Pace::default();
        assert_eq!(settle(&mut pace, 100_000, 120_000), 400_000);
        assert_eq!(settle(&mut pace, 100_000, 2_000), 100_000);
    }

    #[test]
    fn the_rate_stays_below_the_kernels_limit() {
        assert_eq!(settle(&mut Pace::within(1_000), 100_000, 2_000), 1_600_000);
        assert_eq!(settle(&mut Pace::within(1_000), 2_000_000, 2_000), 2_000_000);
    }

    #[test]
    fn a_standstill_ends_with_any_movement() {
        let mut standstill = Standstill::default();
        let seen = [(1, false), (1, false), (1, false), (1, true), (1, false), (2, false)];
        assert_eq!(seen.map(|(registers, alive)| standstill.observe(registers, alive)), [0, 1, 2, 0, 1, 0]);
    }
}
