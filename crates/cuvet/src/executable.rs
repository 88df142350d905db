//! Finds a program's file, and tells from it whether cuvet can get inside.

use std::env;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cuvet_report::{Gap, Lang};
use object::elf::{EM_X86_64, ET_DYN, ET_EXEC, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

/// How many scripts the kernel follows to their interpreter.
const MOST_INTERPRETERS: usize = 4;

/// As a shell would: a name with a slash is a path, and any other is looked up in PATH.
pub fn find_in_path(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| is_executable(path))
}

pub fn is_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu"))
}

/// A bare name is a command in PATH or, failing that, a file in this folder.
pub fn locate(target: &OsStr) -> PathBuf {
    let here = || Some(Path::new(".").join(target)).filter(|path| path.exists());
    let command = Some(target).filter(|name| !is_source(Path::new(name))).and_then(find_in_path);
    command.or_else(here).unwrap_or_else(|| target.into())
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

/// Why no library can be loaded into the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Missing,
    NotAProgram,
    NotExecutable,
    OtherArchitecture,
    Static,
    Musl,
    Privileged,
}

/// The obstacle, and the file that has it: the program or its interpreter.
pub fn obstacle(program: &Path) -> Option<(Obstacle, PathBuf)> {
    let mut path = program.to_owned();
    for _ in 0..=MOST_INTERPRETERS {
        match examine(&path) {
            Ok(interpreter) => path = interpreter?,
            Err(obstacle) => return Some((obstacle, path)),
        }
    }
    None
}

/// Returns a script's interpreter.
fn examine(path: &Path) -> Result<Option<PathBuf>, Obstacle> {
    let metadata = fs::metadata(path).map_err(|_| Obstacle::Missing)?;
    if !metadata.is_file() {
        return Err(Obstacle::NotAProgram);
    }
    // A file that can be run but not read gets its chance.
    let Ok(file) = File::open(path) else { return Ok(None) };
    let mut head = Vec::new();
    _ = (&file).take(256).read_to_end(&mut head);
    let interpreter = match head.as_slice() {
        [b'#', b'!', line @ ..] => line.trim_ascii_start().split(|byte| b" \t\n".contains(byte)).next(),
        [0x7f, b'E', b'L', b'F', 2, 1, ..] => examine_elf(file).map(|()| None)?,
        [0x7f, b'E', b'L', b'F', _, _, ..] | [b'M', b'Z', ..] | [0xcf, 0xfa, 0xed, 0xfe, ..] => {
            return Err(Obstacle::OtherArchitecture);
        }
        _ if is_executable(path) => None,
        _ => return Err(Obstacle::NotAProgram),
    };
    if !is_executable(path) {
        return Err(Obstacle::NotExecutable);
    }
    if interpreter.is_none() && (metadata.mode() & (libc::S_ISUID | libc::S_ISGID) != 0 || has_capabilities(path)) {
        return Err(Obstacle::Privileged);
    }
    Ok(interpreter.map(|name| OsStr::from_bytes(name).into()))
}

fn examine_elf(file: File) -> Result<(), Obstacle> {
    let data = &ReadCache::new(file);
    let header = FileHeader64::<LittleEndian>::parse(data).map_err(|_| Obstacle::NotAProgram)?;
    if header.e_machine(LittleEndian) != EM_X86_64 {
        return Err(Obstacle::OtherArchitecture);
    }
    let segments = header.program_headers(LittleEndian, data).map_err(|_| Obstacle::NotAProgram)?;
    if ![ET_EXEC, ET_DYN].contains(&header.e_type(LittleEndian)) || header.e_entry(LittleEndian) == 0 {
        return Err(Obstacle::NotAProgram);
    }
    match segments.iter().find_map(|segment| segment.interpreter(LittleEndian, data).ok().flatten()) {
        None => Err(Obstacle::Static),
        Some(loader) if String::from_utf8_lossy(loader).contains("ld-musl") => Err(Obstacle::Musl),
        Some(_) => Ok(()),
    }
}

fn has_capabilities(path: &Path) -> bool {
    CString::new(path.as_os_str().as_bytes()).is_ok_and(|path| {
        // SAFETY: both names are C strings, and a size of 0 asks for the length alone.
        unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
    })
}

impl Obstacle {
    pub fn explain(self, path: &Path, lang: Lang) -> Gap {
        let (fact, help) = match self {
            Obstacle::Missing => lang.pick(
                ("does not exist", "give the path of an executable or a .cu file, or a command in PATH"),
                ("不存在", "请给出可执行文件或 .cu 文件的路径，或 PATH 中的命令"),
            ),
            Obstacle::NotAProgram => lang.pick(
                (
                    "is neither a program nor a .cu file",
                    "name the program that uses it, as in `cuvet run python3 train.py`",
                ),
                ("既不是程序，也不是 .cu 文件", "请给出使用它的程序，例如 `cuvet run python3 train.py`"),
            ),
            Obstacle::NotExecutable => lang.pick(
                ("has no permission to be executed", "grant it with `chmod +x`"),
                ("没有执行权限", "请用 `chmod +x` 添加权限"),
            ),
            Obstacle::OtherArchitecture => lang.pick(
                (
                    "is built for another architecture or system",
                    "cuvet checks programs for x86-64 Linux; rebuild it for that",
                ),
                ("是为其他架构或系统编译的", "cuvet 只能检查 x86-64 Linux 程序；请为该平台重新编译"),
            ),
            Obstacle::Static => lang.pick(
                (
                    "is fully static, so cuvet cannot load its library into it",
                    "link it without -static; the static CUDA runtime is fine",
                ),
                (
                    "是完全静态链接的，cuvet 无法把自己的库加载进去",
                    "链接时请去掉 -static；静态链接 CUDA 运行时没有问题",
                ),
            ),
            Obstacle::Musl => lang.pick(
                ("is linked against musl, and cuvet's library needs glibc", "rebuild it against glibc"),
                ("链接的是 musl，而 cuvet 的库需要 glibc", "请改用 glibc 重新编译"),
            ),
            Obstacle::Privileged => lang.pick(
                (
                    "is setuid, setgid or has file capabilities, so the loader would ignore cuvet",
                    "check a plain copy of it, made with `cp`",
                ),
                ("带有 setuid、setgid 或文件能力，加载器会忽略 cuvet", "请用 `cp` 复制一份普通文件再检查"),
            ),
        };
        let name = path.to_string_lossy().into_owned();
        Gap { message: format!("{name} {fact}"), name, help: help.into(), ..Gap::default() }
    }
}
