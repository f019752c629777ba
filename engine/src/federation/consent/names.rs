//! The members that a policy names.

use orq_error::{Error, Result, excerpt};
use orq_policy::{Audience, Policy};

/// Refuses a policy that puts a limit on someone who is no member, since a misspelt name must not lift a limit.
///
/// `lacks` says where the name is missing, such as "the roster has".
pub(crate) fn check_limited_members(policy: &Policy, is_member: impl Fn(&str) -> bool, lacks: &str) -> Result {
    let blocked = policy.blocks.iter().map(|rule| &rule.to);
    let required = policy.requirements.iter().map(|rule| &rule.to);
    let thresholded = policy.thresholds.iter().map(|rule| &rule.to);
    for audience in blocked.chain(required).chain(thresholded) {
        let Audience::Only(names) = audience else { continue };
        if let Some(stranger) = names.iter().find(|name| !is_member(name)) {
            let fault = format!("{lacks} no member {}", excerpt(stranger));
            return Err(Error::invalid(format!("{fault}, so the rule that limits it would hold for nobody")));
        }
    }
    Ok(())
}
