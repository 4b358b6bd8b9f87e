//! What the backends that keep each reservation as an object have in common.

use std::collections::BTreeMap;

use anyhow::Result;
use batchgate_api::{Error, kinds::Kind};
use batchgate_model::{
    backend::Backend,
    gang::Slot,
    lifecycle::Standing,
    notice::{Notice, Reason},
    object,
};
use serde_json::Value;

use crate::{cache::Source, reconcile::Look};

pub struct Objects<'a> {
    pub look: &'a Look<'a>,
    backend: Backend,
    /// None if the backend is not installed.
    kind: Option<Kind>,
    pub by_slot: BTreeMap<Slot, Value>,
}

impl<'a> Objects<'a> {
    pub fn find(look: &'a Look<'a>, backend: Backend) -> Option<Self> {
        let (cache, source) = (&look.controller.cache, Source::Reservations(backend));
        cache.knows(source).then(|| Self {
            look,
            backend,
            kind: cache.served_as(source),
            by_slot: cache.reservations(backend, look.key),
        })
    }

    pub fn first(&self) -> Option<&Value> {
        self.by_slot.get(&None)
    }

    pub fn standings(&self, read: fn(&Value) -> Standing) -> BTreeMap<Slot, Standing> {
        self.by_slot.iter().map(|(slot, object)| (slot.clone(), read(object))).collect()
    }

    pub fn kind(&self) -> Result<Kind, Notice> {
        self.kind.ok_or_else(|| {
            let note = format!(
                "Waiting: the {} backend is not installed in this cluster. Install it, or change the namespace's \
                 batchgate.io/backend label and submit the job again.",
                self.backend,
            );
            Notice::new(Reason::BackendNotInstalled, note)
        })
    }

    pub async fn create(&self, object: &Value) -> Result<()> {
        match self.look.controller.api.create(self.kind()?, object).await {
            Err(error @ Error::Refused { code: 400..409 | 422, .. }) => {
                let note =
                    format!("Waiting: the {} backend did not take the reservation: {error}", self.backend);
                Err(Notice::new(Reason::ReservationRefused, note).into())
            }
            // A conflict is tried again: it may be a ResourceQuota's, or the name may be a stranger's.
            created => Ok(created.map(drop)?),
        }
    }

    /// Sends the first reservation the merge patch that `change` makes of it, if it makes one.
    pub async fn patch_first(&mut self, change: impl FnOnce(&Value) -> Option<Value>) -> Result<()> {
        let Look { controller, key, .. } = self.look;
        if let Some(patch) = self.first().and_then(change) {
            let written = controller.api.merge(self.kind()?, &key.namespace, &key.gang, &patch).await?;
            self.note_written(&None, written);
        }
        Ok(())
    }

    pub async fn delete(&self, slot: &Slot) -> Result<()> {
        if let Some(object) = self.by_slot.get(slot).filter(|object| !object::is_terminating(object)) {
            self.look.controller.api.delete_unchanged(self.kind()?, object).await?;
        }
        Ok(())
    }

    pub fn note_written(&mut self, slot: &Slot, written: Value) {
        self.look.controller.cache.note_written(Source::Reservations(self.backend), &written);
        self.by_slot.insert(slot.clone(), written);
    }
}
