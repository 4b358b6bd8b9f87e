//! Gathers the objects that make up a job, for the webhook and the controller alike.

use batchgate_model::{
    object,
    spark::{pod, submitted::Submitted},
};
use serde_json::Value;

use crate::{Api, Result, kinds};

impl Api {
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
}
