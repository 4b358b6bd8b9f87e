//! Report mode: nothing is changed or refused, and the job is told what would have been.

use batchgate_model::{
    object::{self, Reference},
    policy::Plan,
};

use crate::{
    Webhook,
    review::{Allowed, Denied, Request, Verdict},
};

pub async fn instead_of(
    verdict: Verdict,
    if_elastic: Option<&Plan>,
    webhook: &Webhook,
    request: &Request,
) -> Allowed {
    let (notice, mut warnings) = match verdict {
        Ok(Allowed { plan: Some(plan), warnings, .. }) => (plan.would_queue(), warnings),
        Ok(Allowed { warnings, .. }) => return Allowed { warnings, ..Allowed::default() },
        Err(Denied::Lookup(_)) => return Allowed::default(),
        Err(why) => (Plan::would_refuse(&why, if_elastic), Vec::new()),
    };
    // A conf map speaks for its driver, and a Ray pod for its cluster. Neither has a uid yet.
    let job = match object::uid(&request.object) {
        "" => request.maker(),
        _ => Some(Reference::to(&request.object)),
    };
    if let Some(job) = job {
        webhook.tell(request, &job, &notice).await;
    }
    warnings.push(notice.note);
    Allowed { warnings, ..Allowed::default() }
}
