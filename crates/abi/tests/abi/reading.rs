use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::process::Command;
use std::sync::LazyLock;

use lockstep_abi::{ElfError, ExportKind, Library, is_elf};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::build::{compile, functions, library};

const SOURCE: &str = r#"
#include <stdio.h>
int counter;
__thread int per_thread;
void greet(void) { puts("hello"); }
void unversioned(void) {}
void local_by_script(void) {}
__attribute__((weak)) void weak(void) {}
__attribute__((visibility("protected"))) void protected(void) {}
__attribute__((visibility("hidden"))) void hidden(void) {}
static void (*resolve(void))(void) { return hidden; }
void indirect(void) __attribute__((ifunc("resolve")));
void local_old(void) {}
void local_new(void) {}
__asm__(".symver local_old, twice@V1\n.symver local_new, twice@@V2");
"#;
const SCRIPT: &str = "V1 { global: counter; greet; weak; local: local_*; }; V2 { per_thread; indirect; } V1; V3 {} V2;";

static FILE: LazyLock<Vec<u8>> = LazyLock::new(|| compile(SOURCE, SCRIPT, &["-shared", "-s", "-Wl,-soname,libx.so.1"]));

fn read(bytes: &[u8]) -> Result<Library, ElfError> {
    Library::read(Cursor::new(bytes))
}

#[test]
fn the_exports_are_what_nm_shows_without_the_node_markers() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &*FILE).unwrap();
    let nm = Command::new("nm").args(["-D", "--defined-only"]).arg(file.path()).output().unwrap();
    let listing = String::from_utf8(nm.stdout).unwrap().replace("@@", "@");
    let shown = listing.lines().filter(|line| !line.contains(" A ")).map(|line| line.rsplit(' ').next().unwrap());

    let exports = Library::read(file).unwrap().exports.into_iter();
    let read: BTreeSet<_> = exports
        .map(|export| match export.version {
            Some(node) => format!("{}@{node}", export.name),
            None => export.name,
        })
        .collect();
    assert_eq!(read, shown.map(str::to_owned).collect());
    assert_eq!(read.len(), 9, "{read:?}");
}

#[test]
fn a_library_has_its_soname_nodes_and_kinds_and_survives_storage() {
    let library = read(&FILE).unwrap();
    assert_eq!(library.soname.as_deref(), Some("libx.so.1"));
    assert_eq!(library.versions.iter().collect::<Vec<_>>(), ["V1", "V2", "V3"]);
    let data = library.exports.iter().filter(|export| export.kind == ExportKind::Data);
    assert_eq!(data.map(|export| &export.name).collect::<Vec<_>>(), ["counter", "per_thread"]);
    assert_eq!(serde_json::from_str::<Library>(&serde_json::to_string(&library).unwrap()).unwrap(), library);
}

#[test]
fn a_name_as_long_as_a_templates_is_read_whole() {
    let name = "f".repeat(20_000);
    assert_eq!(library(&functions(&name), "").exports.pop_first().unwrap().name, name);
}

#[test]
fn only_the_tables_of_a_large_library_are_read() {
    struct Counting(Cursor<Vec<u8>>, usize);
    impl Read for Counting {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).inspect(|count| self.1 += count)
        }
    }
    impl Seek for Counting {
        fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
            self.0.seek(position)
        }
    }
    let mut file = Counting(Cursor::new(compile("char table[8 << 20] = {1};", "", &["-shared"])), 0);
    assert_eq!(Library::read(&mut file).unwrap().exports.len(), 1);
    assert!(file.1 < 16 << 10, "read {} bytes", file.1);
}

#[test]
fn other_files_are_refused_for_what_they_are() {
    for foreign in [&b""[..], b"\x7fEL", b"INPUT(libx.so.1)\n", b"!<arch>\n", b"MZ\x90\0"] {
        assert!(!is_elf(foreign));
        assert!(matches!(read(foreign), Err(ElfError::NotElf)));
    }
    assert!(matches!(read(&compile(&functions("f"), "", &["-c"])), Err(ElfError::NotShared)));
}

#[test]
fn a_library_cut_anywhere_is_damaged() {
    for length in 4..FILE.len() {
        assert!(matches!(read(&FILE[..length]), Err(ElfError::Damaged(_))), "at {length}");
    }
}

#[test]
fn a_symbol_table_past_the_limit_is_refused_unread() {
    use object::Object;
    let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(FILE.as_slice()).unwrap();
    let field = &elf.section_by_name(".dynsym").unwrap().elf_section_header().sh_size;
    let offset = std::ptr::from_ref(field).addr() - FILE.as_ptr().addr();
    let mut file = FILE.clone();
    file[offset..offset + 8].copy_from_slice(&(24u64 << 30).to_ne_bytes());
    assert!(matches!(read(&file), Err(ElfError::TooLarge)));
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_library_is_read_or_refused_as_elf(damage in prop::collection::vec(any::<(Index, u8)>(), 1..40)) {
        let mut file = FILE.clone();
        for (place, byte) in damage {
            *place.get_mut(&mut file[4..]) = byte;
        }
        prop_assert!(!matches!(read(&file), Err(ElfError::NotElf | ElfError::Unreadable(_))));
    }
}
