//! How much memory this process may use unless it is told, and whether its disk has room for the rest.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use orq_error::{Error, ErrorCode, Result};
use orq_planner::spelled_bytes;

/// The limit on a system that does not say how much memory it has.
const ASSUMED_LIMIT: u64 = 4_000_000_000;

/// An entry of an order is held as a number, as its bytes and as planes.
const ORDER_ENTRY_BYTES: u64 = 12;

/// Half of the machine's memory, or of the lowest limit on this process's control group and that group's parents.
pub fn default_memory_limit() -> u64 {
    available_memory(Path::new("/")).map_or(ASSUMED_LIMIT, |bytes| bytes / 2)
}

/// Refuses `what` if it would write more bytes than the folder's disk has free.
pub fn check_disk(folder: &Path, bytes: u64, what: &str) -> Result {
    let free = if bytes == 0 { 0 } else { orq_spill::free_bytes(folder)? };
    if bytes <= free {
        return Ok(());
    }
    let needed = spelled_bytes(bytes as f64);
    let free = spelled_bytes(free as f64);
    let refusal = Error::refused(format!("{what} needs {needed} of disk, and {} has {free} free", folder.display()));
    Err(refusal.with_code(ErrorCode::Limit))
}

/// Refuses an owner's order of so many entries if this machine cannot hold it.
pub fn check_order_memory(length: usize) -> Result {
    let bytes = (length as u64).saturating_mul(ORDER_ENTRY_BYTES);
    let limit = default_memory_limit();
    if bytes <= limit {
        return Ok(());
    }
    let needed = spelled_bytes(bytes as f64);
    let limit = spelled_bytes(limit as f64);
    let refusal = Error::refused(format!("ordering this part needs {needed} of memory, and an owner may use {limit}"));
    Err(refusal.with_code(ErrorCode::Limit).with_help("upload fewer rows and dummies at a time, with `--append`"))
}

/// Reads Linux's `/proc` and control groups below `root`.
fn available_memory(root: &Path) -> Option<u64> {
    let read = |file: &str| read_to_string(root.join(file)).unwrap_or_default();
    let groups = read("proc/self/cgroup");
    let mut limits = Vec::from_iter(machine_memory(&read("proc/meminfo")));
    for mount in read("proc/self/mountinfo").lines().filter_map(Mount::parse) {
        let Some(group) = mount.own_group(&groups) else { continue };
        for folder in group.ancestors() {
            let file = root.join(&mount.folder).join(folder).join(mount.version.limit_file());
            // A group without a limit says `max`, and one without the memory controller has no such file.
            limits.extend(read_to_string(file).ok().and_then(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

fn machine_memory(meminfo: &str) -> Option<u64> {
    let kilobytes: u64 = meminfo.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes * 1024)
}

#[derive(Clone, Copy)]
enum Version {
    One,
    Two,
}

impl Version {
    fn limit_file(self) -> &'static str {
        match self {
            Version::One => "memory.limit_in_bytes",
            Version::Two => "memory.max",
        }
    }
}

/// A mounted hierarchy of control groups that can limit memory.
struct Mount {
    version: Version,
    /// The group at the top of the mount. In a container it may be the container's own.
    top: PathBuf,
    /// The mount point, without its leading slash.
    folder: PathBuf,
}

impl Mount {
    /// Reads one line of `mountinfo`.
    fn parse(line: &str) -> Option<Mount> {
        let (mount, filesystem) = line.split_once(" - ")?;
        let version = match Vec::from_iter(filesystem.split(' '))[..] {
            ["cgroup", _, options] if names_memory(options) => Version::One,
            ["cgroup2", ..] => Version::Two,
            _ => return None,
        };
        let mut paths = mount.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
        let top = paths.next()?.into();
        let folder = paths.next()?.trim_start_matches('/').into();
        Some(Mount { version, top, folder })
    }

    /// The path from the mount point to this process's group, given the text of `/proc/self/cgroup`.
    fn own_group<'a>(&self, groups: &'a str) -> Option<&'a Path> {
        groups.lines().find_map(|line| {
            let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
            let is_this_hierarchy = match self.version {
                Version::One => names_memory(controllers),
                Version::Two => controllers.is_empty(),
            };
            Path::new(group).strip_prefix(&self.top).ok().filter(|_| is_this_hierarchy)
        })
    }
}

fn names_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

#[cfg(test)]
mod tests {
    use std::fs;

    const MACHINE: u64 = 8_000_000 * 1024;
    const V1: &str = "40 36 0:36 / /sys/fs/cgroup/memory rw,relatime shared:9 - cgroup cgroup rw,memory\n";
    const V2: &str = "46 36 0:42 / /sys/fs/cgroup rw,relatime - cgroup2 cgroup2 rw,nsdelegate\n";

    #[test]
    fn an_order_that_no_memory_holds_is_refused() {
        assert!(super::check_order_memory(1000).is_ok());
        let refusal = super::check_order_memory(1_000_000_000_000).unwrap_err();
        assert!(refusal.to_string().contains("ordering this part needs 12.0 TB of memory"), "{refusal}");
    }

    /// The memory on a system with these mounts and groups, and these files below `/sys/fs/cgroup`.
    fn available(mounts: &str, groups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let write = |file: &str, text: &str| {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal:        8000000 kB\nMemFree:         1000 kB\n");
        write("proc/self/mountinfo", mounts);
        write("proc/self/cgroup", groups);
        for (file, text) in files {
            write(&format!("sys/fs/cgroup/{file}"), text);
        }
        super::available_memory(root.path())
    }

    #[test]
    fn the_lowest_limit_of_a_group_and_its_parents_holds() {
        let files = [("a/b/c/memory.max", "max\n"), ("a/b/memory.max", "900\n"), ("a/memory.max", "700\n")];
        assert_eq!(available(V2, "0::/a/b/c\n", &files), Some(700));
        let files = [("a/b/memory.max", "600\n"), ("a/memory.max", "700\n"), ("other/memory.max", "1\n")];
        assert_eq!(available(V2, "0::/a/b\n", &files), Some(600));
    }

    #[test]
    fn a_group_without_the_controller_has_the_limit_of_its_parent() {
        assert_eq!(available(V2, "0::/a/b\n", &[("a/b/cgroup.procs", ""), ("a/memory.max", "700\n")]), Some(700));
    }

    #[test]
    fn the_first_version_counts_beside_the_second() {
        let mounts = V1.to_owned() + &V2.replace("fs/cgroup", "fs/cgroup/unified");
        let files = [
            ("memory/a/b/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/a/memory.limit_in_bytes", "500\n"),
            ("memory/other/memory.limit_in_bytes", "1\n"),
        ];
        assert_eq!(available(&mounts, "5:cpu:/other\n4:memory:/a/b\n0::/\n", &files), Some(500));
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_top() {
        let files = [("memory/memory.limit_in_bytes", "500\n"), ("memory/job/memory.limit_in_bytes", "400\n")];
        let mounts = V1.replace(" / ", " /docker/1f ");
        assert_eq!(available(&mounts, "4:memory:/docker/1f\n", &files), Some(500));
        assert_eq!(available(&mounts, "4:memory:/docker/1f/job\n", &files), Some(400));
        assert_eq!(available(V2, "0::/\n", &[("memory.max", "300\n")]), Some(300));
    }

    #[test]
    fn without_a_lower_limit_it_is_the_machine() {
        assert_eq!(available("", "", &[]), Some(MACHINE));
        assert_eq!(available(V2, "0::/a\n", &[("a/memory.max", "99000000000\n")]), Some(MACHINE));
        assert_eq!(super::available_memory(tempfile::tempdir().unwrap().path()), None);
    }
}
