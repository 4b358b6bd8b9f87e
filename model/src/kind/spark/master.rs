//! The kinds of master that a Spark job can name.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Master {
    Kubernetes,
    Local,
    Standalone,
    Yarn,
    Mesos,
}

/// How the URL of each starts.
const NAMES: [(&str, Master); 5] = [
    ("k8s", Master::Kubernetes),
    ("local", Master::Local),
    ("spark", Master::Standalone),
    ("yarn", Master::Yarn),
    ("mesos", Master::Mesos),
];

impl Master {
    /// Goes by the first letters alone, as `spark-submit` does.
    pub fn of(url: &str) -> Option<Self> {
        Self::split(url).map(|(master, _)| master)
    }

    /// None also for a word that only starts like a master, such as `spark_pi.py`.
    pub fn of_well_formed(url: &str) -> Option<Self> {
        let (master, rest) = Self::split(url)?;
        let is_well_formed = match master {
            Self::Local => rest.is_empty() || rest.starts_with('['),
            Self::Yarn => rest.is_empty() || rest.starts_with('-'),
            Self::Kubernetes | Self::Standalone | Self::Mesos => rest.starts_with("://"),
        };
        is_well_formed.then_some(master)
    }

    fn split(url: &str) -> Option<(Self, &str)> {
        NAMES.into_iter().find_map(|(name, master)| Some((master, url.trim().strip_prefix(name)?)))
    }
}
