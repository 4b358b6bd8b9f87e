//! Gathers the objects that make up a job, and writes Events on it, for the webhook and the
//! controller alike.

use batchgate_model::{
    fault::{Faults, Refusal},
    field::Field,
    gang::Gang,
    names,
    notice::Notice,
    object::{self, Reference},
    ray,
    resources::Resources,
    shape::Requirements,
    spark::{pod, submitted::Submitted},
};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use serde_json::{Value, json};

use crate::{
    Api, Result,
    kinds::{self, Kind},
};

const MAX_NOTE: usize = 1024;

impl Api {
    /// The very object that is referred to. None also for a kind that is no job of ours.
    pub async fn follow(&self, namespace: &str, reference: &Reference) -> Result<Option<Value>> {
        let Some(kind) = kinds::of(reference).filter(|_| names::is_object_name(&reference.name)) else {
            return Ok(None);
        };
        Ok(self
            .get(kind, namespace, &reference.name)
            .await?
            .filter(|found| object::uid(found) == reference.uid))
    }

    /// The spark-operator SparkApplication that launched a pod.
    pub async fn spark_application(&self, namespace: &str, pod: &Value) -> Result<Option<Value>> {
        match pod::application_name(pod) {
            Some(name) => self.get(kinds::SPARK_APPLICATION, namespace, name).await,
            None => Ok(None),
        }
    }

    /// Spark creates the template's ConfigMap before the conf map, so by now all of it exists.
    pub async fn submitted(&self, driver: Value, conf_map: Value) -> Result<Submitted> {
        let namespace = object::namespace(&driver);
        let template_map = match pod::template_map(&driver) {
            Some(name) => self.get(kinds::CONFIG_MAP, namespace, name).await?,
            None => None,
        };
        let application = self.spark_application(namespace, &driver).await?;
        Ok(Submitted { driver, conf_map, template_map, application })
    }

    /// The RayJob that made a RayCluster. A RayService has no bearing on its cluster's size.
    pub async fn ray_job(&self, cluster: &Value) -> Result<Option<Value>> {
        match ray::parent(cluster).filter(|parent| parent.kind == ray::JOB) {
            Some(job) => self.follow(object::namespace(cluster), &job).await,
            None => Ok(None),
        }
    }

    /// Adds what the API server will add to each pod: LimitRange defaults and RuntimeClass overhead.
    /// The inner error says that it would then refuse the pod.
    pub async fn apply_cluster_defaults(
        &self,
        namespace: &str,
        gang: &mut Gang,
    ) -> Result<std::result::Result<(), Refusal>> {
        let ranges = self.list(kinds::LIMIT_RANGE, namespace, "", None).await?;
        for role in &mut gang.roles {
            for range in &ranges {
                role.shape.apply_defaults(&Requirements::defaults_of(&Field::new(
                    "",
                    range,
                    &Faults::default(),
                )));
            }
            if let Some(name) =
                role.shape.runtime_class_name.as_ref().filter(|name| names::is_object_name(name))
                && let Some(class) = self.get(kinds::RUNTIME_CLASS, "", name).await?
            {
                role.shape.overhead = Resources::stored(&class["overhead"]["podFixed"]);
            }
        }
        Ok(Faults::collect(|faults| gang.check_limits(faults)))
    }

    pub async fn workloads(&self, namespace: &str, labels: &str) -> Result<Vec<Value>> {
        Ok(self
            .list_newest(&kinds::WORKLOADS, namespace, labels)
            .await?
            .map(|(_, found)| found)
            .unwrap_or_default())
    }

    /// Lists the first of `versions` that the cluster serves.
    pub async fn list_newest(
        &self,
        versions: &[Kind],
        namespace: &str,
        labels: &str,
    ) -> Result<Option<(Kind, Vec<Value>)>> {
        for kind in versions {
            if let Some(found) = self.list_if_served(*kind, namespace, labels, None).await? {
                return Ok(Some((*kind, found)));
            }
        }
        Ok(None)
    }

    /// Writes an Event on a job. Of several with the same `occasion` only the first is kept.
    pub async fn tell(
        &self,
        namespace: &str,
        job: &Reference,
        notice: &Notice,
        occasion: &str,
    ) -> Result<()> {
        self.tell_at(namespace, job, notice, occasion, Timestamp::now()).await
    }

    pub async fn tell_at(
        &self,
        namespace: &str,
        job: &Reference,
        notice: &Notice,
        occasion: &str,
        time: Timestamp,
    ) -> Result<()> {
        let reason = format!("{:?}", notice.reason);
        let mut regarding = job.to_json();
        regarding["namespace"] = namespace.into();
        let event = json!({
            "apiVersion": kinds::EVENT.api_version,
            "kind": "Event",
            "metadata": {
                "namespace": namespace,
                "name": names::derive(&job.name, &format!("{}/{reason}/{occasion}", job.uid)),
            },
            "eventTime": MicroTime(time),
            "reportingController": names::REPORTER,
            "reportingInstance": "batchgate",
            "action": "Queue",
            "type": if notice.reason.is_warning() { "Warning" } else { "Normal" },
            "reason": reason,
            "note": notice.note[..notice.note.floor_char_boundary(MAX_NOTE)],
            "regarding": regarding,
        });
        match self.create(kinds::EVENT, &event).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }
}
