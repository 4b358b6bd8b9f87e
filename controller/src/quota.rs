//! Looks for a ResourceQuota that keeps an admitted job's other pods from being created.

use std::time::Duration;

use anyhow::Result;
use batchgate_api::kinds;
use batchgate_model::{lifecycle, notice::Notice, quota, resources::Resources};
use tokio::time::Instant;

use crate::reconcile::Look;

/// Nearly every job has all of its pods by then, and costs no call at all.
const FIRST_CHECK: Duration = Duration::from_secs(10);
const NEXT_CHECK: Duration = Duration::from_secs(60);

/// While pods are missing: when to look next, and what the last look found.
#[derive(Default)]
pub struct Shortage(Option<(Instant, Option<Notice>)>);

impl Shortage {
    /// `reserved` is what the gang has been admitted for.
    pub async fn check(&mut self, look: &Look<'_>, reserved: &Resources) -> Result<Option<Notice>> {
        let present = lifecycle::present(look.pods);
        if reserved.within(&present) {
            self.0 = None;
            return Ok(None);
        }
        let now = Instant::now();
        let (due, found) = self.0.get_or_insert((now + FIRST_CHECK, None));
        if *due <= now {
            let quotas =
                look.controller.api.list(kinds::RESOURCE_QUOTA, &look.key.namespace, "", None).await?;
            *found = quotas.iter().find_map(|quota| quota::starves(quota, reserved, &present));
            *due = now + NEXT_CHECK;
        }
        look.again_after(*due - now);
        Ok(found.clone())
    }
}
