//! A ledger that is too large for one ConfigMap.

use std::collections::BTreeMap;

use batchgate_model::{
    apis,
    facts::{Facts, Lookup},
    gang::{Gang, Key, Role, Slot, lifecycle::Admission, marks::Marks, shape::PodShape},
    names, object,
    queue::{
        Action, Backend, Id, Request,
        builtin::{Edit, Queues, Stored},
    },
};
use serde_json::{Value, json};

/// The built-in queues, and the ConfigMaps that they have written.
#[derive(Default)]
struct Site {
    queues: Queues,
    /// All that have ever joined. Each may start.
    line: Vec<Id>,
    stored: BTreeMap<String, Value>,
}

fn key(number: u32) -> Key {
    Key::new("analytics", &names::derive("nightly-estimate-of-pi", &number.to_string()))
}

impl Site {
    fn join(&mut self, gangs: std::ops::Range<u32>, roles: u32, name_length: usize) {
        let pod =
            json!({"spec": {"containers": [{"resources": {"requests": {"cpu": 1, "memory": "1408Mi"}}}]}});
        let role =
            |number| Role::new(&format!("{}{number}", "w".repeat(name_length)), 1, 1, PodShape::stored(&pod));
        let gang = Gang { roles: (0..roles).map(role).collect() };
        for key in gangs.map(key) {
            let (namespace, name) = (key.namespace.clone(), key.gang.clone());
            let marks = Marks { gang: name, queue: "default".into(), ..Marks::default() };
            let request = Request::new(&namespace, marks, None, gang.clone());
            let Action::Ledger(edit) = Backend::Builtin.reserve(&request, apis::CONFIG_MAP) else {
                unreachable!()
            };
            self.queues.edit(edit);
            self.line.push(request.id());
        }
    }

    /// Plays rounds until nothing more is due. With `crashes`, the first one stops short of writing the head.
    fn settle(&mut self, crashes: bool) {
        loop {
            let Some(mut round) = self.queues.draft(&[], &self.line) else { return };
            for page in round.next.changed_pages().into_iter().filter(|page| !crashes || *page > 0) {
                let config_map = round.next.config_map("home", page);
                let bytes: usize =
                    object::entries(&config_map).iter().map(|(key, text)| key.len() + text.len()).sum();
                assert!(bytes < 1 << 20, "page {page} has {bytes} bytes");
                round.next.note_written(page, &config_map);
                self.stored.insert(object::name(&config_map).to_owned(), config_map);
            }
            if crashes || self.queues.commit(round).is_empty() {
                return;
            }
        }
    }

    /// Returns how many gangs the new controller finds admitted.
    fn restart(&mut self) -> usize {
        let mut facts = Facts::default();
        let stored = loop {
            match Stored::fetch("home", &facts) {
                Ok(stored) => break stored.unwrap(),
                Err(query) => {
                    let Lookup::Named(name) = query.what.clone() else { unreachable!() };
                    facts.answer(*query, self.stored.get(&name).cloned());
                }
            }
        };
        self.queues = Queues::new(stored);
        self.queues.claims().count()
    }

    fn state(&self, number: u32) -> String {
        match self.queues.listing(&key(number)).get(&Slot::First).map(|first| &first.admission) {
            Some(Admission::Waiting(Some(why))) => format!("{:?}", why.reason),
            Some(Admission::Admitted(_)) => "admitted".to_owned(),
            other => format!("{other:?}"),
        }
    }

    fn leave(&mut self, gangs: std::ops::Range<u32>) {
        gangs.for_each(|number| _ = self.queues.edit(Edit::Leave((key(number), Slot::First))));
        self.settle(false);
    }

    fn version(&self) -> Option<&str> {
        object::data(&self.stored[names::LEDGER], "version")
    }
}

#[test]
fn twenty_thousand_gangs_run_at_once_and_are_all_known_after_a_restart() {
    let mut site = Site::default();
    site.join(0..20_000, 2, 8);
    site.settle(false);
    assert_eq!((site.restart(), site.version()), (20_000, Some("2")));
    site.leave(0..20_000);
    assert_eq!((site.restart(), site.version()), (0, Some("2")));
}

#[test]
fn past_the_limit_jobs_wait_and_say_why_and_quota_still_returns() {
    // Long names fill it with few gangs.
    let (mut site, gangs) = (Site::default(), 300);
    site.join(0..gangs, 2, 50_000);
    site.settle(false);
    let told = |site: &Site| (0..gangs).filter(|number| site.state(*number) == "TooManyAdmissions").count();
    let admitted: Vec<_> = (0..gangs).filter(|number| site.state(*number) == "admitted").collect();
    assert!(admitted.len() > 200 && told(&site) > 0 && admitted.len() + told(&site) == gangs as usize);
    admitted.iter().for_each(|number| _ = site.queues.edit(Edit::Leave((key(*number), Slot::First))));
    site.settle(false);
    assert_eq!((told(&site), site.restart()), (0, gangs as usize - admitted.len()));
}

#[test]
fn a_gang_that_is_too_large_to_record_blocks_nobody() {
    let mut site = Site::default();
    site.join(0..1, 2, 400_000);
    site.join(1..9, 2, 8);
    site.settle(false);
    assert_eq!((site.state(0), site.restart()), ("NeverFits".to_owned(), 8));
}

#[test]
fn a_nearly_full_ledger_of_version_1_moves_to_pages_and_a_crash_meanwhile_loses_nothing() {
    let entry = r#"{"queue":"default","shares":[{"pods":1,"requests":{"cpu":"3"},"roles":["driver"]}]}"#;
    let mut data: BTreeMap<_, _> =
        (0..8000).map(key).map(|key| (format!("{}.{}", key.namespace, key.gang), entry)).collect();
    data.insert("version".into(), "1");
    let mut site = Site::default();
    site.stored.insert(names::LEDGER.into(), json!({"metadata": {"name": names::LEDGER}, "data": data}));
    assert_eq!(site.restart(), 8000);
    site.join(8000..8001, 2, 8);
    site.settle(true);
    assert_eq!((site.version(), site.stored.len()), (Some("1"), 3));
    assert_eq!(site.restart(), 8000);
    site.join(8000..8001, 2, 8);
    site.leave(0..1000);
    assert_eq!((site.restart(), site.version(), site.state(0)), (7001, Some("2"), "None".to_owned()));
}
