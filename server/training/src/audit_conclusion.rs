//! Interprets a membership inference audit.

use crate::audit::MembershipAudit;

/// A confidence interval of the AUC that is wider than this could hide a large leak.
const MAX_CONCLUSIVE_INTERVAL_WIDTH: f64 = 0.2;

/// What an audit shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AuditConclusion {
    /// The attack is significantly better than chance.
    Leak,
    /// There are too few members or non-members to tell.
    Inconclusive,
    /// The attack is no better than chance.
    NoLeakFound,
}

impl MembershipAudit {
    /// Whether the attack succeeded, failed, or had too little data.
    pub fn get_conclusion(&self) -> AuditConclusion {
        let [low, high] = self.auc_interval;
        if self.leaks_membership {
            AuditConclusion::Leak
        } else if high - low > MAX_CONCLUSIVE_INTERVAL_WIDTH {
            AuditConclusion::Inconclusive
        } else {
            AuditConclusion::NoLeakFound
        }
    }
}
