//! What follows a failure. A pure decision: the caller brings the randomness.

use std::time::Duration;

use super::{FailureKind, StepError, error::Class};

/// Each delay is lengthened by up to this share, so that failures of one moment spread out.
const JITTER: f64 = 0.1;
/// A receiver cannot make a delivery wait longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(7 * 24 * 3600);

/// How often and when a server tries a delivery again. The default spans about eight hours.
#[derive(Clone, Debug, PartialEq)]
pub struct RetryPolicy {
    /// Attempts in all, the first included.
    pub attempts: u32,
    /// The wait after the first failure.
    pub delay: Duration,
    /// What each wait is multiplied by.
    pub factor: f64,
    /// The longest wait.
    pub max_delay: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let (delay, max_delay) = (Duration::from_secs(1), Duration::from_secs(3600));
        Self { attempts: 20, delay, factor: 2.0, max_delay }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    RetryIn(Duration),
    Dead(FailureKind),
}

impl RetryPolicy {
    /// Decides after the `tries`-th attempt failed with `error`. `random` is between 0 and 1.
    pub(crate) fn decide(&self, error: &StepError, tries: u32, random: f64) -> Next {
        match error.0.class {
            Class::Permanent | Class::Unclassified => Next::Dead(FailureKind::Error),
            Class::Rejected => Next::Dead(FailureKind::Rejected),
            _ if tries >= self.attempts => Next::Dead(FailureKind::Exhausted),
            Class::Transient | Class::Unknown => {
                let asked = error.0.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
                let wait = self.wait_after(tries).max(asked);
                Next::RetryIn(wait.saturating_add(wait.mul_f64(JITTER * random)))
            }
        }
    }

    /// How long the schedule runs on from the moment that the attempt after `tries` is due.
    pub(crate) fn remaining(&self, tries: u32) -> Duration {
        const SUMMED: u32 = 1000;
        let next = tries.saturating_add(1);
        let end = self.attempts.min(next.saturating_add(SUMMED));
        let beyond = self.wait_after(end).saturating_mul(self.attempts - end);
        (next..end).map(|tries| self.wait_after(tries)).fold(beyond, Duration::saturating_add)
    }

    pub(crate) fn wait_after(&self, tries: u32) -> Duration {
        let growth = self.factor.powf(f64::from(tries.saturating_sub(1)));
        let wait = Duration::try_from_secs_f64(self.delay.as_secs_f64() * growth);
        wait.unwrap_or(Duration::MAX).min(self.max_delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions() {
        let wait = |seconds| Next::RetryIn(Duration::from_secs_f64(seconds));
        let busy = || StepError::transient("busy");
        for (error, tries, random, expected) in [
            (busy(), 1, 0.0, wait(1.0)),
            (busy(), 4, 0.0, wait(8.0)),
            (busy(), 1, 1.0, wait(1.1)),
            (StepError::unknown("timeout"), 19, 0.0, wait(3600.0)),
            (busy().retry_after(Duration::from_secs(90)), 1, 0.0, wait(90.0)),
            (busy().retry_after(Duration::ZERO), 2, 0.0, wait(2.0)),
            (busy().retry_after(Duration::MAX), 1, 0.0, Next::RetryIn(MAX_RETRY_AFTER)),
            (busy(), 20, 0.0, Next::Dead(FailureKind::Exhausted)),
            (StepError::rejected("no"), 1, 0.0, Next::Dead(FailureKind::Rejected)),
            (StepError::permanent("bug"), 1, 0.0, Next::Dead(FailureKind::Error)),
        ] {
            assert_eq!(RetryPolicy::default().decide(&error, tries, random), expected, "{error}");
        }
    }
}
