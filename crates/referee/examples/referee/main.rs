//! Records the cases on a GPU, and makes the compact recording that the tests replay.

mod driver;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use cuvet_referee::recording::{Recording, compact, entry};
use cuvet_referee::{Case, FAMILIES, cases, module};

use driver::Driver;

const USAGE: &str = "usage: referee ptx FAMILY                 print the kernels of a family
       referee record FULL [FAMILY]       run one or every family on the GPU, into the folder FULL
       referee compact FULL TO [FAMILY]   write the compact form of FULL into the folder TO";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["ptx", family] => print!("{}", module(&cases(family).collect::<Vec<_>>())),
        ["record", folder, ref only @ ..] if only.len() <= 1 => {
            let driver = Driver::open()?;
            write_families(folder, only.first(), |family| record(&driver, family))?;
        }
        ["compact", full, folder, ref only @ ..] if only.len() <= 1 => {
            write_families(folder, only.first(), |family| shrink(&Path::new(full).join(family), family))?
        }
        _ => bail!(USAGE),
    }
    Ok(())
}

fn write_families(folder: &str, only: Option<&&str>, contents: impl Fn(&str) -> Result<Vec<Vec<u8>>>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {folder}"))?;
    let write = |family: &str| Ok(fs::write(Path::new(folder).join(family), contents(family)?.concat())?);
    match only {
        Some(family) => write(family),
        None => FAMILIES.iter().try_for_each(|(family, _)| write(family)),
    }
}

fn record(driver: &Driver, family: &str) -> Result<Vec<Vec<u8>>> {
    let cases: Vec<Case> = cases(family).collect();
    let loaded = driver.load(module(&cases))?;
    // A case that fails costs only itself here. `compact` refuses the recording later.
    let run = |(index, case): (usize, &Case)| {
        let outcome = driver.run(loaded, index, case).inspect_err(|error| eprintln!("{}: {error}", case.name));
        Some(entry(case, &outcome.ok()?))
    };
    Ok(cases.iter().enumerate().filter_map(run).collect())
}

fn shrink(path: &Path, family: &str) -> Result<Vec<Vec<u8>>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let full = Recording::parse(&bytes).with_context(|| format!("{} is cut short", path.display()))?;
    let outcome = |case: &Case| full.get(case).with_context(|| format!("`{}` was not recorded", case.name));
    cases(family).map(|case| Ok(entry(&case, &compact(&case, outcome(&case)?)))).collect()
}
