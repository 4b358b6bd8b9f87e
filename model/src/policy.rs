//! What happens to a job in a namespace: the one answer for the webhook and for `explain`.

use serde_json::Value;

use crate::{
    config::Config,
    fault::{Faults, Refusal},
    gang::{
        Gang,
        notice::{Notice, Reason},
    },
    kind::{Context, Draft, JobKind, Preferences, Reading},
    queue::Route,
    rapids::Injection,
};

#[derive(Debug, Clone, PartialEq)]
pub enum Assessment {
    Queued(Box<Plan>),
    Skipped(&'static str),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub route: Route,
    pub gang: Gang,
    pub injection: Injection,
    pub preferences: Preferences,
    /// What may make the real job differ.
    pub caveats: Vec<String>,
}

impl Plan {
    /// What the job asks for, and does not get.
    pub fn warnings(&self) -> Vec<Notice> {
        let backend = self.route.backend;
        let of_claims = self.gang.claims().find(|claim| !(backend.counts_claim)(claim)).map(|claim| {
            let note = format!(
                "the {backend} backend does not count the devices of resourceClaims entry {} against its queue", claim["name"]
            );
            Notice::new(Reason::DevicesNotCounted, note)
        });
        let of_rapids =
            self.injection.passed_over.iter().map(|why| Notice::new(Reason::RapidsNotApplied, why));
        of_rapids.chain(of_claims).collect()
    }

    /// What a job is told in report mode.
    pub fn would_queue(&self) -> Notice {
        let Self { route: Route { backend, queue, .. }, gang, injection, .. } = self;
        let rapids = if injection.pods.is_some() { ", with its RAPIDS profile" } else { "" };
        let (pods, size) = (gang.pods(), gang.requests());
        let note = format!(
            "In enforce mode this would wait in {backend} queue {queue} as {pods} pods of {size}{rapids}."
        );
        Notice::new(Reason::WouldQueue, note)
    }
}

/// The rules under which a job is submitted: its namespace's labels, and the admin's config.
#[derive(Clone, Copy)]
pub struct Policy<'a> {
    pub namespace: &'a Value,
    pub config: &'a Config,
    /// A `batchgate.io/rapids` label that stands in for the job's own.
    pub rapids: Option<&'a str>,
}

impl<'a> Policy<'a> {
    pub fn new(namespace: &'a Value, config: &'a Config) -> Self {
        Self { namespace, config, rapids: None }
    }

    pub fn context(self) -> Context<'a> {
        Context { namespace: self.namespace, profiles: self.config.rapids_profiles(), rapids: self.rapids }
    }

    /// For a custom resource. None if it is not a job.
    pub fn assess(self, object: &Value) -> Result<Option<Assessment>, Refusal> {
        self.assess_any(|context, faults| Some((JobKind::of(object)?.read)(object, context, faults)))
    }

    /// For a job that is stated in another way, and that its kind's module reads.
    pub fn assess_with(self, read: impl FnOnce(Context, &Faults) -> Reading) -> Result<Assessment, Refusal> {
        Faults::collect(|faults| self.route(read(self.context(), faults), faults))
    }

    /// The same for what may turn out to be no job at all.
    pub fn assess_any(
        self,
        read: impl FnOnce(Context, &Faults) -> Option<Reading>,
    ) -> Result<Option<Assessment>, Refusal> {
        Faults::collect(|faults| Some(self.route(read(self.context(), faults)?, faults)))
    }

    fn route(self, reading: Reading, faults: &Faults) -> Assessment {
        let Draft { gang, injection, preferences, caveats } = match reading {
            Reading::Gang(draft) => *draft,
            Reading::Skipped(why) => return Assessment::Skipped(why),
        };
        match Route::choose(self.namespace, &preferences.with_first_pods(&gang), faults) {
            Some(route) => {
                Assessment::Queued(Box::new(Plan { route, gang, injection, preferences, caveats }))
            }
            None => Assessment::Skipped("the namespace has no batchgate.io/backend label"),
        }
    }
}
