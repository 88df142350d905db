//! Everything that one or more runs found. The serialised form is what `--json` writes.

use std::collections::{HashMap, HashSet};

use cuvet_report::{Device, Finding, Gap, Kind, Location, Operation, Role, Severity};
use serde::{Deserialize, Serialize};

const SCHEMA: u32 = 1;

/// Past this the timeline only counts, so that a long run's memory stays bounded.
const MOST_OPERATIONS: usize = 250_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    schema: u32,
    pub device: Device,
    findings: Vec<Finding>,
    unsupported: Vec<Gap>,
    unchecked: Vec<Gap>,
    /// cuvet's own faults.
    #[serde(default)]
    pub internal_errors: Vec<String>,
    /// How many findings `--allow` and suppression files hid.
    #[serde(default)]
    pub suppressed: u64,
    #[serde(default)]
    pub runs: Vec<Run>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    operations: Vec<Operation>,
    #[serde(default, skip_serializing_if = "is_zero")]
    operations_omitted: u64,
    #[serde(skip)]
    sites: HashMap<Site, usize>,
    #[serde(skip)]
    gaps: HashSet<(bool, Gap)>,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<String>,
    pub device: Device,
    /// The MPI rank, under `mpirun` or `srun`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    pub ending: Ending,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    NotStarted,
    /// The report was written while the program ran. It stays so if cuvet itself is killed.
    Unfinished,
    Exited(u8),
    Signalled(u8),
    TimedOut,
}

/// What makes findings of different processes the same one.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Site {
    kind: Kind,
    severity: Severity,
    wording: String,
    places: Vec<Location>,
}

impl Site {
    fn of(finding: &Finding) -> Site {
        let history = finding.related.iter().filter(|related| related.role != Role::Consequence);
        let places = [&finding.location].into_iter().chain(history.map(|related| &related.location));
        // Each run of a `.cu` file builds its own executable, so a line counts for more than a module.
        let places = places.map(|place| match place.line {
            Some(_) => Location { module: None, offset: None, ..place.clone() },
            None => place.clone(),
        });
        let words = finding.message.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let wording = words.filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect();
        Site { kind: finding.kind, severity: finding.severity, wording, places: places.collect() }
    }
}

impl Report {
    pub fn new(device: Device) -> Report {
        Report {
            schema: SCHEMA,
            device,
            findings: Vec::new(),
            unsupported: Vec::new(),
            unchecked: Vec::new(),
            internal_errors: Vec::new(),
            suppressed: 0,
            runs: Vec::new(),
            operations: Vec::new(),
            operations_omitted: 0,
            sites: HashMap::new(),
            gaps: HashSet::new(),
        }
    }

    pub fn from_json(text: &str) -> Result<Report, String> {
        let report: Report = serde_json::from_str(text).map_err(|error| error.to_string())?;
        match report.schema {
            SCHEMA => Ok(report),
            other => Err(format!("it has schema {other}, and this cuvet reads schema {SCHEMA}")),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a report has only string keys") + "\n"
    }

    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    pub fn finding_mut(&mut self, index: usize) -> &mut Finding {
        &mut self.findings[index]
    }

    pub fn unsupported(&self) -> &[Gap] {
        &self.unsupported
    }

    pub fn unchecked(&self) -> &[Gap] {
        &self.unchecked
    }

    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub fn operations_omitted(&self) -> u64 {
        self.operations_omitted
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }

    /// Whether cuvet failed at its job, so that the lack of findings proves nothing.
    pub fn is_inconclusive(&self) -> bool {
        !self.unsupported.is_empty()
            || !self.internal_errors.is_empty()
            || self.runs.iter().any(|run| matches!(run.ending, Ending::NotStarted | Ending::Unfinished))
    }

    /// Returns the finding's index, and whether it is new. A known one only gains in count.
    pub fn add_finding(&mut self, finding: Finding) -> (usize, bool) {
        let index = *self.sites.entry(Site::of(&finding)).or_insert(self.findings.len());
        let Some(known) = self.findings.get_mut(index) else {
            self.findings.push(finding);
            return (index, true);
        };
        known.count = known.count.saturating_add(finding.count);
        (index, false)
    }

    /// Returns whether the gap is new.
    pub fn add_unsupported(&mut self, gap: &Gap) -> bool {
        let new = self.is_new_gap(true, gap);
        self.unsupported.extend(new.then(|| gap.clone()));
        new
    }

    /// Returns whether the gap is new.
    pub fn add_unchecked(&mut self, gap: &Gap) -> bool {
        let new = self.is_new_gap(false, gap);
        self.unchecked.extend(new.then(|| gap.clone()));
        new
    }

    fn is_new_gap(&mut self, unsupported: bool, gap: &Gap) -> bool {
        self.gaps.insert((unsupported, Gap { location: Location::default(), ..gap.clone() }))
    }

    pub fn add_operation(&mut self, operation: Operation) {
        if self.operations.len() < MOST_OPERATIONS {
            self.operations.push(operation);
        } else {
            self.operations_omitted = self.operations_omitted.saturating_add(1);
        }
    }

    /// Takes over another run's report. `admit` may change a finding, or hide it by returning false.
    pub fn absorb(&mut self, other: Report, mut admit: impl FnMut(&mut Finding) -> bool) {
        for mut finding in other.findings {
            if admit(&mut finding) {
                self.add_finding(finding);
            } else {
                self.suppressed = self.suppressed.saturating_add(1);
            }
        }
        other.unsupported.iter().for_each(|gap| _ = self.add_unsupported(gap));
        other.unchecked.iter().for_each(|gap| _ = self.add_unchecked(gap));
        other.operations.into_iter().for_each(|operation| self.add_operation(operation));
        self.operations_omitted = self.operations_omitted.saturating_add(other.operations_omitted);
        self.suppressed = self.suppressed.saturating_add(other.suppressed);
        self.internal_errors.extend(other.internal_errors);
        self.runs.extend(other.runs);
    }
}
