//! Spark's pods. A driver is routed, and its executors copy it.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use batchgate_api::{Result, kinds};
use batchgate_model::{
    fault::Faults,
    field::Field,
    job,
    marks::Marks,
    object::{self, Reference, label, text},
    policy::{Route, Wishes},
    rapids::GpuPods,
    spark::{
        pod::{self, APP_ID_LABEL, Kind, ROLE_LABEL},
        submitted,
    },
    suspension,
};
use serde_json::Value;

use crate::{
    Webhook, edit,
    review::{Allowed, Request, Verdict},
};

/// Long enough for a burst of executors. No longer, because a driver that is let go loses its marks.
const REMEMBERED: Duration = Duration::from_secs(2);

/// What executors take from their driver.
#[derive(Debug, Clone, Default)]
struct Inheritance {
    /// None if the job ran before the namespace was labelled, or another has reserved for it.
    marks: Option<Marks>,
    application: Option<Reference>,
    gpu_pods: Option<GpuPods>,
}

/// By the uid of the executors' owner.
#[derive(Default)]
pub struct Drivers(Mutex<HashMap<String, (Instant, Inheritance)>>);

impl Drivers {
    fn recall(&self, owner: &str) -> Option<Inheritance> {
        let drivers = self.0.lock().ok()?;
        drivers.get(owner).filter(|(read, _)| read.elapsed() < REMEMBERED).map(|(_, known)| known.clone())
    }

    fn remember(&self, owner: &str, inheritance: &Inheritance) {
        if let Ok(mut drivers) = self.0.lock() {
            drivers.retain(|_, (read, _)| read.elapsed() < REMEMBERED);
            drivers.insert(owner.to_owned(), (Instant::now(), inheritance.clone()));
        }
    }
}

pub async fn pod(webhook: &Webhook, request: &Request) -> Verdict {
    match Kind::of(&request.object) {
        Some(Kind::Driver) => driver(webhook, request).await,
        Some(Kind::Executor) => executor(webhook, request).await,
        None => Ok(Allowed::default()),
    }
}

async fn driver(webhook: &Webhook, request: &Request) -> Verdict {
    let driver = &request.object;
    if pod::conf_map(driver).is_none() {
        // Nothing could size it, so nothing would ever release it.
        return Ok(Allowed::with_warning(job::NO_CONF_MAP));
    }
    let application = webhook.api.spark_application(&request.namespace, driver);
    let (namespace, application) = tokio::try_join!(webhook.namespace(request), application)?;
    let choose = |faults: &Faults| {
        Route::choose(&namespace, &submitted::wishes(driver, application.as_ref(), faults), faults)
    };
    let Some(route) = Faults::collect(choose)? else {
        return Ok(Allowed::default());
    };

    let mut edited = driver.clone();
    edit::note_profile(&mut edited, &namespace);
    if let Some(application) = &application {
        edit::own(&mut edited, &Reference::to(application), true);
    }
    let job = pod::application(&edited);
    let marks = |gang| Marks { gang, route, client_mode: false };
    let marks = match application.as_ref().and_then(suspension::returning_gang) {
        Some(gang) => webhook.returning(request, marks(gang.to_owned())).await?,
        None => marks(pod::gang_name(&edited, job.as_ref())),
    };
    if webhook.theirs(request, driver, job.as_ref(), marks.route.backend, Some(&marks.gang)).await?.is_some()
    {
        edit::leave(&mut edited);
    } else {
        edit::join(&mut edited, &marks, Kind::Driver.name(), true);
    }
    Ok(Allowed::edited(edited))
}

async fn executor(webhook: &Webhook, request: &Request) -> Verdict {
    let inheritance = match from_driver(webhook, request).await? {
        Some(inheritance) => inheritance,
        None => Inheritance { marks: client_mode_marks(webhook, request).await?, ..Inheritance::default() },
    };
    let mut edited = request.object.clone();
    if let Some(gpu_pods) = &inheritance.gpu_pods {
        if let Some(main) = pod::main_container(&edited).filter(|_| gpu_pods.adds_gpu) {
            edit::set(
                &mut edited["spec"]["containers"][main],
                &["resources", "limits", &gpu_pods.resource],
                "1".into(),
            );
        }
        edit::place_on_gpu(&mut edited, gpu_pods);
    }
    if let Some(marks) = &inheritance.marks {
        if let Some(application) = &inheritance.application {
            edit::own(&mut edited, application, false);
        }
        edit::join(&mut edited, marks, Kind::Executor.name(), false);
    } else {
        edit::leave(&mut edited);
    }
    Ok(Allowed::edited(edited))
}

/// None in client mode, where there is no driver pod of Spark's making.
async fn from_driver(webhook: &Webhook, request: &Request) -> Result<Option<Inheritance>> {
    let owner = object::controller(&request.object).map(|owner| text(&owner["uid"]));
    if let Some(known) = owner.and_then(|owner| webhook.drivers.recall(owner)) {
        return Ok(Some(known));
    }
    let driver = match webhook.owning_pod(request).await? {
        Some(owner) => Some(owner),
        // With another allocator the owner is a StatefulSet or a ReplicaSet.
        None => one_of_the_same_application(webhook, request, Kind::Driver).await?,
    };
    let driver = driver.filter(|driver| Kind::of(driver) == Some(Kind::Driver));
    let Some((driver, conf_map)) = driver.as_ref().and_then(|driver| Some((driver, pod::conf_map(driver)?)))
    else {
        return Ok(None);
    };
    let conf_map = webhook.api.get(kinds::CONFIG_MAP, &request.namespace, conf_map).await?;
    let gpu_pods = conf_map.as_ref().and_then(GpuPods::stored_on);
    let inheritance =
        Inheritance { marks: Marks::read(driver), application: pod::application(driver), gpu_pods };
    if let Some(owner) = owner.filter(|_| conf_map.is_some()) {
        webhook.drivers.remember(owner, &inheritance);
    }
    Ok(Some(inheritance))
}

/// The first executor is routed, and the later ones copy one that exists.
async fn client_mode_marks(
    webhook: &Webhook,
    request: &Request,
) -> std::result::Result<Option<Marks>, crate::review::Denied> {
    let executor = &request.object;
    if let Some(earlier) = one_of_the_same_application(webhook, request, Kind::Executor).await? {
        return Ok(Marks::read(&earlier));
    }
    let namespace = webhook.namespace(request).await?;
    let route = Faults::collect(|faults| {
        Route::choose(&namespace, &Wishes::of_pod(&Field::new("", executor, faults)), faults)
    })?;
    let Some(route) = route else { return Ok(None) };
    let marks = Marks { gang: pod::client_gang_name(executor), route, client_mode: true };
    let theirs = webhook
        .theirs(
            request,
            executor,
            pod::application(executor).as_ref(),
            marks.route.backend,
            Some(&marks.gang),
        )
        .await?;
    Ok(theirs.is_none().then_some(marks))
}

async fn one_of_the_same_application(
    webhook: &Webhook,
    request: &Request,
    kind: Kind,
) -> Result<Option<Value>> {
    let id = label(&request.object, APP_ID_LABEL).unwrap_or_default();
    let selector = format!("{APP_ID_LABEL}={id},{ROLE_LABEL}={kind}");
    Ok(webhook.api.list(kinds::POD, &request.namespace, &selector, Some(1)).await?.pop())
}
