//! The builds of the pinned OpenCode: which one this machine can run, and what it must contain.

use std::path::Path;

/// The package's name, and the size in bytes and the SHA-256 of the executable in it.
const PINS: [(&str, Pin); 4] = [
    ("opencode-linux-x64", X64),
    ("opencode-linux-x64-baseline", X64),
    (
        "opencode-linux-x64-musl",
        Pin {
            bytes: 221_590_952,
            sha256: "528058cf8f2a7196ec94dc113052b785f8f94f6802ced3980ad7359369ddacc8",
        },
    ),
    (
        "opencode-linux-arm64",
        Pin {
            bytes: 211_209_208,
            sha256: "dab85b46f4ea4813da5367997f99a60aab64a2118d58ebf552980e792747436c",
        },
    ),
];
/// In this version, the two packages for x64 with glibc hold the same file.
const X64: Pin = Pin {
    bytes: 214_386_864,
    sha256: "7df4e4136301f16589b0f30bf91a61380fca5f8ef22dd36570f5ebe1d4ec802c",
};

#[derive(Clone, Copy)]
pub(super) struct Pin {
    pub bytes: u64,
    pub sha256: &'static str,
}

#[derive(Clone)]
pub(super) struct Build {
    /// The npm package that holds the executable itself. `opencode-ai` would add a script to run.
    pub package: String,
    pub pin: Option<Pin>,
}

impl Build {
    pub fn for_this_machine() -> Self {
        #[cfg(target_arch = "x86_64")]
        let lacks_avx2 = !std::is_x86_feature_detected!("avx2");
        #[cfg(not(target_arch = "x86_64"))]
        let lacks_avx2 = false;
        let arch = std::env::consts::ARCH;
        // The system's C library counts, not the one that we were linked with.
        let has = |path: &str| Path::new(path).exists();
        let glibc = has("/lib64/ld-linux-x86-64.so.2") || has("/lib/ld-linux-aarch64.so.1");
        let musl =
            has("/etc/alpine-release") || (!glibc && has(&format!("/lib/ld-musl-{arch}.so.1")));
        Self::new(std::env::consts::OS, arch, lacks_avx2, musl)
    }

    fn new(os: &str, arch: &str, lacks_avx2: bool, musl: bool) -> Self {
        let os = if os == "macos" { "darwin" } else { os };
        let arch = match arch {
            "x86_64" => "x64",
            "aarch64" => "arm64",
            other => other,
        };
        let baseline = if lacks_avx2 { "-baseline" } else { "" };
        let musl = if musl { "-musl" } else { "" };
        let package = format!("opencode-{os}-{arch}{baseline}{musl}");
        let pinned = PINS.iter().find(|(name, _)| *name == package);
        Self {
            pin: pinned.map(|(_, pin)| *pin),
            package,
        }
    }
}

/// Tells the pinned version from others without starting it. It is no defence against a forged file.
pub(super) fn has_a_pinned_size(binary: &Path) -> bool {
    let bytes = binary.metadata().map(|file| file.len());
    bytes.is_ok_and(|bytes| PINS.iter().any(|(_, pin)| pin.bytes == bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packages_are_named_as_they_are_published() {
        for (os, arch, lacks_avx2, musl, package, pinned) in [
            ("linux", "x86_64", false, false, "linux-x64", true),
            ("linux", "x86_64", true, false, "linux-x64-baseline", true),
            ("linux", "aarch64", false, false, "linux-arm64", true),
            (
                "linux",
                "x86_64",
                true,
                true,
                "linux-x64-baseline-musl",
                false,
            ),
            ("macos", "aarch64", false, false, "darwin-arm64", false),
        ] {
            let build = Build::new(os, arch, lacks_avx2, musl);
            assert_eq!(build.package, format!("opencode-{package}"));
            assert_eq!(build.pin.is_some(), pinned, "{package}");
        }
    }

    #[test]
    fn the_pins_are_those_of_the_pinned_version() {
        assert_eq!(
            super::super::PINNED_VERSION,
            "1.19.5",
            "replace PINS with the size and the SHA-256 of package/bin/opencode in each new package"
        );
    }
}
