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
        ["record", folder] => {
            let driver = Driver::open()?;
            write_families(folder, |family| record(&driver, family))?;
        }
        ["record", folder, family] => {
            fs::write(Path::new(folder).join(family), record(&Driver::open()?, family)?.concat())?
        }
        ["compact", full, folder, family] => {
            fs::write(Path::new(folder).join(family), shrink(&Path::new(full).join(family), family)?.concat())?
        }
        ["compact", full, folder] => write_families(folder, |family| shrink(&Path::new(full).join(family), family))?,
        _ => bail!(USAGE),
    }
    Ok(())
}

fn write_families(folder: &str, contents: impl Fn(&str) -> Result<Vec<Vec<u8>>>) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {folder}"))?;
    FAMILIES
        .iter()
        .try_for_each(|(family, _)| Ok(fs::write(Path::new(folder).join(family), contents(family)?.concat())?))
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
