//! Builds the shim and the stand-ins for NVIDIA's libraries, which the command carries inside itself.
//!
//! Stable cargo cannot depend on another package's `cdylib`, so this runs a second cargo.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use object::{Object, ObjectSymbol};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SHIM: &str = "libcuvet_shim.so";

/// The libraries that the shim stands in for: the name, how its functions begin, its versions with the newest last, and
/// its code for a library that is not initialised.
const LIBRARIES: [(&str, &str, &[u32], u32); 5] = [
    ("cublas", "cublas", &[11, 12, 13], 1),
    ("cublasLt", "cublasLt", &[11, 12, 13], 1),
    ("cufft", "cufft", &[10, 11, 12], 7),
    ("curand", "curand", &[10], 101),
    ("nvidia-ml", "nvml", &[1], 1),
];
const CUDA_ERROR_STUB_LIBRARY: u32 = 34;

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=build.rs");
    // Clippy makes no executable, so it needs nothing to embed.
    let files = if env::var_os("CLIPPY_ARGS").is_some() { Vec::new() } else { build_libraries(&out)? };

    let mut hasher = DefaultHasher::new();
    let mut table = String::new();
    for (name, path) in files {
        (&name, fs::read(&path)?).hash(&mut hasher);
        table += &format!("({name:?}, include_bytes!({path:?})),");
    }
    let hash = hasher.finish();
    let code = format!("const HASH: &str = \"{hash:016x}\"; static FILES: &[(&str, &[u8])] = &[{table}];");
    Ok(fs::write(out.join("libraries.rs"), code)?)
}

/// Returns each file's name in the cache, and its path now.
fn build_libraries(out: &Path) -> Result<Vec<(String, PathBuf)>> {
    let shim = build_shim(out)?;
    let files = [
        ("libcuda.so.1", stand_in(out, &shim, "libcuda.so.1", false)?),
        ("libcuda.so", out.join("libcuda.so.1")),
        ("runtime/libcudart.so.11.0", stand_in(out, &shim, "libcudart.so.11.0", true)?),
        ("runtime/libcudart.so.12", stand_in(out, &shim, "libcudart.so.12", true)?),
        ("runtime/libcudart.so.13", stand_in(out, &shim, "libcudart.so.13", true)?),
        ("runtime/libcudart.so", out.join("libcudart.so.13")),
        ("link/libcuda.so", link_stub(out, &shim, "libcuda.so.1", "cu", CUDA_ERROR_STUB_LIBRARY)?),
        ("link/libcuda.so.1", out.join("stub-libcuda.so.1")),
    ];
    let mut files = files.map(|(name, path)| (name.to_owned(), path)).to_vec();
    for (name, prefix, versions, status) in LIBRARIES {
        let mut soname = String::new();
        for version in versions {
            soname = format!("lib{name}.so.{version}");
            let has_symbol_versions = prefix != "nvml";
            files.push((format!("runtime/{soname}"), stand_in(out, &shim, &soname, has_symbol_versions)?));
        }
        files.push((format!("runtime/lib{name}.so"), out.join(&soname)));
        files.push((format!("stubs/{soname}"), link_stub(out, &shim, &soname, prefix, status)?));
    }
    files.push((SHIM.into(), shim));
    Ok(files)
}

fn build_shim(out: &Path) -> Result<PathBuf> {
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..");
    // Beside the outer profile's `build` folder, where it outlasts a change of this package's features.
    let target_dir = out.ancestors().nth(3).ok_or("OUT_DIR is not inside a target folder")?.join("shim");
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&workspace).args(["build", "--package", "cuvet-shim", "--target-dir"]).arg(&target_dir);
    cargo.args((profile == "release").then_some("--release"));
    // Sharing the outer build's folder would wait for its lock for ever.
    cargo.env("CARGO_BUILD_BUILD_DIR", &target_dir).args(["--target", &target]);
    run(&mut cargo)?;

    let shim = target_dir.join(target).join(profile).join(SHIM);
    let rule = fs::read_to_string(shim.with_extension("d"))?.replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|path| PathBuf::from(path.replace('\0', " ")));
    let manifests = fs::read_dir(workspace.join("crates"))?.flatten().map(|entry| entry.path().join("Cargo.toml"));
    for input in sources.chain(manifests).chain([workspace.join("Cargo.toml")]).filter(|input| input.exists()) {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    Ok(shim)
}

/// A library that defines nothing: it has the name and version that programs ask for, and leads to the shim.
fn stand_in(out: &Path, shim: &Path, name: &str, versioned: bool) -> Result<PathBuf> {
    let mut link = linker(out, name, name, "")?;
    link.arg("-L").arg(shim.parent().ok_or("the shim is in no folder")?);
    link.args(["-Wl,--no-as-needed", "-lcuvet_shim", "-Wl,-rpath,$ORIGIN:$ORIGIN/.."]);
    if versioned {
        fs::write(out.join("versions"), format!("{name} {{ }};"))?;
        link.arg("-Wl,--version-script=versions");
    }
    run(&mut link)?;
    Ok(out.join(name))
}

/// What a program links against where the real library is not installed: every function of the shim's whose name has
/// this prefix. Outside cuvet each returns `status`.
fn link_stub(out: &Path, shim: &Path, soname: &str, prefix: &str, status: u32) -> Result<PathBuf> {
    let bytes = fs::read(shim)?;
    let elf = object::File::parse(&*bytes)?;
    let names = elf.dynamic_symbols().filter(|symbol| !symbol.is_undefined()).filter_map(|symbol| symbol.name().ok());
    let is_its = |name: &&str| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let code: String = names
        .filter(is_its)
        .map(|name| format!(".globl {name}\n.type {name}, @function\n{name}: mov ${status}, %eax\nret\n"))
        .collect();
    let file = format!("stub-{soname}");
    run(&mut linker(out, &file, soname, &code)?)?;
    Ok(out.join(file))
}

fn linker(out: &Path, file: &str, soname: &str, assembly: &str) -> Result<Command> {
    fs::write(out.join("library.s"), assembly)?;
    let mut link = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    link.current_dir(out).args(["-shared", "-nostdlib", "-Wl,-z,noexecstack", "library.s", "-o", file]);
    link.arg(format!("-Wl,-soname,{soname}"));
    Ok(link)
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().map_err(|error| format!("cannot run {:?}: {error}", command.get_program()))?;
    if status.success() { Ok(()) } else { Err(format!("{:?} failed", command.get_program()).into()) }
}
