//! Jobs and pods of a namespace whose backend is Slurm or HTCondor.

use crate::{
    Webhook,
    review::{Request, Verdict},
};

pub async fn admit(webhook: &Webhook, request: &Request) -> Verdict {
    crate::jobs::validate(webhook, request).await
}
